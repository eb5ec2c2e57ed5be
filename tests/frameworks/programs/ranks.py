"""One rank of a job under torchrun, with DDP, FSDP2 or both at once.

A launch is slow, so here --plain trains without Steward after the run, and not in its place.
"""

import itertools
import os

import steward
import torch
import torch.distributed as dist
from common import digest, make_parser, pause, say
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler


def parse_arguments():
    parser = make_parser(steps=30)
    parser.add_argument("strategy", choices=["ddp", "fsdp", "hsdp"])
    parser.add_argument("--track-inside", action="store_true", help="the module inside DDP")
    parser.add_argument("--find-unused-parameters", action="store_true")
    parser.add_argument("--raise-in", type=int, help="a step, on rank 1")
    parser.add_argument("--diverge-in", type=int, help="a step, on rank 1")
    parser.add_argument("--stop-in", type=int, help="a step")
    return parser.parse_args()


def distribute(module, args):
    if args.strategy == "ddp":
        return DistributedDataParallel(module, find_unused_parameters=args.find_unused_parameters)
    size = dist.get_world_size()
    shape = {"copy": 2, "shard": size // 2} if args.strategy == "hsdp" else {"shard": size}
    mesh = init_device_mesh("cpu", tuple(shape.values()), mesh_dim_names=tuple(shape))
    fully_shard(module[0], mesh=mesh)
    return fully_shard(module, mesh=mesh)


def run(args, is_plain):
    """Gives a digest of the state of all ranks."""
    rank = dist.get_rank()
    torch.manual_seed(0)
    rows = torch.randn(120, 5)
    sampler = DistributedSampler(rows)
    loader = DataLoader(rows, batch_size=5, sampler=sampler)
    # Seven rows make uneven shards, and one row makes empty ones.
    layers = nn.Linear(5, 7), nn.BatchNorm1d(7), nn.Tanh(), nn.Dropout(0.1), nn.Linear(7, 1)
    module = nn.Sequential(*layers)
    model = distribute(module, args)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.99)
    torch.manual_seed(1 + rank)

    def train(step, x):
        if rank == 0:
            pause(args, step)
        if rank == 1 and step == args.raise_in:
            raise ZeroDivisionError("a bug in the step")
        if rank == 1 and step == args.diverge_in:
            module[0].weight.data += 1
        loss = (model(x) - x.sum(1, keepdim=True)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        return loss

    def report(moment, step):
        """What the ranks have in common, with the names that a checkpoint gives it."""
        weights = dict(module.named_parameters())
        common = digest(weights, optimizer.state_dict()["state"], schedule)
        say(f"rank {rank} {moment} step {step}: {common} {digest(dict(module.named_buffers()))}")

    def epochs():
        for epoch in itertools.count():
            sampler.set_epoch(epoch)
            yield from loader

    if is_plain:
        for step, x in zip(range(args.steps), epochs(), strict=False):
            train(step, x)
    else:
        with steward.Loop("run", last_step=args.steps, save_steps=4) as loop:
            loop.track(model=module if args.track_inside else model)
            loop.track(optimizer=optimizer, schedule=schedule)
            loop.on_restore(lambda step, _: report("begins with", step))
            batches = loop.batches(loader)
            for step in loop:
                loop.loss(train(step, next(batches)))
                if step == args.stop_in:
                    report("ends with", step + 1)
                    steward.preempt()

    everyone = [None] * dist.get_world_size()
    dist.all_gather_object(everyone, digest(module, optimizer, schedule, torch.get_rng_state()))
    return digest(everyone)


def main():
    args = parse_arguments()
    dist.init_process_group("gloo")
    say(f"rank {dist.get_rank()} is process {os.getpid()}")
    results = {"result": run(args, is_plain=False)}
    if args.plain:
        results["plain"] = run(args, is_plain=True)
    for name, result in results.items() if dist.get_rank() == 0 else ():
        say(f"{name}: {result}")
    dist.destroy_process_group()


main()
