"""loop.batches() gives the batches of a plain loop over epochs, however often it is resumed."""

import itertools
import multiprocessing
import random

import numpy as np
import pytest
import steward
import torch
from torch.utils import data
from torchdata.stateful_dataloader import StatefulDataLoader

pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|worker processes|set_vital)")


class Noisy(data.Dataset):
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __len__(self):
        return 8

    def __getitem__(self, index):
        noise = [torch.rand(()).item(), np.random.rand(), random.random(), self.rng.random()]
        return torch.tensor([index, *noise])


class Stream(data.IterableDataset):
    def __iter__(self):
        return (torch.rand(1) for _ in range(3))


def seeded():
    return torch.Generator().manual_seed(1)


LOADERS = {
    "in order": lambda: data.DataLoader(range(8), 3),
    "shuffled": lambda: data.DataLoader(range(8), 2, shuffle=True),
    "noisy": lambda: data.DataLoader(Noisy(), 3, shuffle=True, drop_last=True),
    "own generator": lambda: data.DataLoader(Noisy(), 2, shuffle=True, generator=seeded()),
    "weighted": lambda: data.DataLoader(Noisy(), 2, sampler=data.WeightedRandomSampler([1] * 8, 6)),
    "by epoch": lambda: data.DataLoader(Noisy(), 2, sampler=data.DistributedSampler(Noisy(), 2, 0)),
    "workers": lambda: data.DataLoader(Noisy(), 3, shuffle=True, num_workers=2),
    "persistent": lambda: data.DataLoader(Noisy(), 3, True, num_workers=2, persistent_workers=True),
    "persistent, own generator": lambda: data.DataLoader(
        Noisy(), 2, True, num_workers=2, persistent_workers=True, generator=seeded()
    ),
    "stream": lambda: data.DataLoader(Stream(), 2, num_workers=2),
    "persistent stream": lambda: data.DataLoader(
        Stream(), None, num_workers=1, persistent_workers=True
    ),
    "stateful": lambda: StatefulDataLoader(range(8), 2, shuffle=True),
    "stateful, own generator": lambda: StatefulDataLoader(Noisy(), 3, True, generator=seeded()),
    "stateful, with workers": lambda: StatefulDataLoader(range(8), 3, shuffle=True, num_workers=2),
}


def start(name):
    torch.manual_seed(0), np.random.seed(0), random.seed(0)
    return LOADERS[name]()


def use(batch):
    """A step draws too, as dropout does."""
    return batch.tolist(), torch.rand(()).item(), np.random.rand()


def plain(loader):
    for epoch in itertools.count():
        getattr(loader.sampler, "set_epoch", int)(epoch)
        yield from loader


@pytest.mark.parametrize("name", LOADERS)
def test_a_resume_after_each_step_changes_nothing(tmp_path, caplog, name):
    wanted = [use(batch) for batch in itertools.islice(plain(start(name)), 14)]
    taken = []
    for last_step in [*range(10), 14]:
        loader = start(name)
        with steward.Loop(tmp_path, last_step=last_step) as loop:
            batches = loop.batches(loader)
            taken += [use(next(batches)) for _ in loop]
    assert taken == wanted
    assert caplog.text == ""


@pytest.mark.parametrize("name", ["noisy", "workers", "persistent", "stateful"])
def test_a_rollback_gives_the_same_batches_again(tmp_path, name):
    wanted = [use(batch) for batch in itertools.islice(plain(start(name)), 12)]
    taken, failures, loader = {}, [10, 4], start(name)
    with steward.Loop(tmp_path, last_step=12, save_steps=7, max_rollbacks=1) as loop:
        batches = loop.batches(loader)
        for step in loop:
            taken[step] = use(next(batches))
            if failures and step == failures[-1]:
                loop.loss(failures.pop() * float("nan"))
    assert (list(taken.values()), failures) == (wanted, [])


def test_workers_outlast_a_signal_that_the_trainer_itself_sends(tmp_path):
    with steward.Loop(tmp_path, last_step=6) as loop:
        batches = loop.batches(data.DataLoader(range(6), num_workers=1))
        for step in loop:
            assert next(batches) == step
            for worker in multiprocessing.active_children():
                worker.terminate()
    assert not multiprocessing.active_children()
