"""Trains on random data from a loader's workers, and validates with workers forked in a step."""

import itertools
import random

import numpy as np
import steward
import torch
from common import digest, make_parser, pause
from torch.utils.data import DataLoader

BATCHES_A_STEP = 3  # more than are prefetched, so that no step ends without the workers
VALIDATION_STEPS = 5


class Noisy:
    def __init__(self, length):
        self.length = length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return torch.randn(4) + index / self.length + random.random() + np.random.normal()


def main():
    parser = make_parser(steps=10)
    parser.add_argument("--start-method", default="fork")
    parser.add_argument("--persistent", action="store_true")
    args = parser.parse_args()
    torch.manual_seed(0)
    workers = {"batch_size": 4, "num_workers": 2, "prefetch_factor": 1}
    loader = DataLoader(
        Noisy(44),
        shuffle=True,
        multiprocessing_context=args.start_method,
        persistent_workers=args.persistent,
        **workers,
    )
    validation = DataLoader(Noisy(40), multiprocessing_context="fork", **workers)
    model = torch.nn.Linear(4, 1)
    errors = []

    def compute_loss(x):
        return ((model(x) - x.sum(1, keepdim=True)) ** 2).mean()

    def train(step, batches):
        if (step + 1) % VALIDATION_STEPS:
            pause(args, step)
        else:
            for index, x in enumerate(validation):
                errors.append(compute_loss(x).item())
                if index == 1:
                    pause(args, step)
        for x in itertools.islice(batches, BATCHES_A_STEP):
            model.zero_grad()
            compute_loss(x).backward()
            for parameter in model.parameters():
                parameter.data -= 0.01 * parameter.grad

    if args.plain:
        epochs = itertools.chain.from_iterable(itertools.repeat(loader))
        for step in range(args.steps):
            train(step, epochs)
    else:
        with steward.Loop("run", last_step=args.steps, save_steps=3) as loop:
            loop.track(model=model, errors=errors)
            batches = loop.batches(loader)
            for step in loop:
                train(step, batches)
    print("result:", digest(model, errors))


if __name__ == "__main__":
    main()
