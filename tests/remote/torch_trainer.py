"""Usage: torch_trainer.py RUN LAST_STEP. Under torchrun it is one rank of DDP."""

import os
import sys

import steward
import torch
from torch import nn

is_rank = "RANK" in os.environ
torch.manual_seed(0)
rows = torch.randn(120, 5)
model = nn.Sequential(nn.Linear(5, 64), nn.Tanh(), nn.Dropout(0.1), nn.Linear(64, 1))
if is_rank:
    torch.distributed.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(model)
    torch.manual_seed(1 + torch.distributed.get_rank())
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)

with steward.Loop(sys.argv[1], last_step=int(sys.argv[2]), save_steps=10, keep=2) as loop:
    loop.track(model=model, optimizer=optimizer)
    for _ in loop:
        x = rows[torch.randint(len(rows), (8,))]
        loss = (model(x) - x.sum(1, keepdim=True)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loop.loss(loss)

if is_rank:
    torch.distributed.destroy_process_group()
