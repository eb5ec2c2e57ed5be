"""Low-rank adapters on a frozen base, whose batch norm goes on collecting statistics."""

import steward
import torch
from common import digest, make_parser
from torch import nn

WIDTH = 64


class Adapted(nn.Module):
    def __init__(self):
        super().__init__()
        self.base = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.BatchNorm1d(WIDTH))
        self.base.requires_grad_(False)
        self.adapter = nn.Sequential(nn.Dropout(0.1), nn.Linear(WIDTH, 2), nn.Linear(2, WIDTH))

    def forward(self, x):
        return torch.tanh(self.base(x) + self.adapter(x))


def main():
    parser = make_parser(steps=40)
    parser.add_argument("--forget-optimizer", action="store_true")
    args = parser.parse_args()
    torch.manual_seed(0)
    model = nn.Sequential(Adapted(), Adapted())
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=0.01)

    def train():
        x = torch.randn(16, WIDTH)
        loss = nn.functional.mse_loss(model(x), x.roll(1, 1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss

    if args.plain:
        for _ in range(args.steps):
            train()
    else:
        with steward.Loop("run", last_step=args.steps, save_steps=2) as loop:
            loop.track(model=model)
            if not args.forget_optimizer:
                loop.track(optimizer=optimizer)
            loop.freeze(layer.base for layer in model)
            for _ in loop:
                loop.loss(train())
    print("result:", digest(model, optimizer, torch.get_rng_state()))


if __name__ == "__main__":
    main()
