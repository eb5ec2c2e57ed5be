"""loop.batches() with loaders that need no PyTorch."""

import itertools

import numpy as np
import pytest
import steward


class Shuffled:
    """It draws from a generator of its own and from the global one, and depends on the epoch."""

    def __init__(self, length=5):
        self.length, self.rng, self.loaded = length, np.random.default_rng(0), 0

    def __len__(self):
        return self.length

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        for index in self.rng.permutation(self.length):
            self.loaded += 1
            yield [self.epoch, int(index), self.rng.random(), np.random.rand()]


class Seeking:
    def __init__(self):
        self.position = self.loaded = 0

    def __iter__(self):
        while self.position < 5:
            self.position, self.loaded = self.position + 1, self.loaded + 1
            yield self.position
        self.position = 0

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, state):
        self.position = state["position"]


def take(logdir, last_step, loader):
    np.random.seed(0)
    with steward.Loop(logdir, last_step=last_step) as loop:
        batches = loop.batches(loader)
        return [(next(batches), batches.epoch, np.random.rand()) for _ in loop]


def plain(count, loader):
    np.random.seed(0)
    taken = []
    for epoch in itertools.count():
        getattr(loader, "set_epoch", int)(epoch)
        for batch in loader:
            taken.append((batch, epoch, np.random.rand()))
            if len(taken) == count:
                return taken


@pytest.mark.parametrize("make", [Shuffled, Seeking, lambda: [1, 2, 3]])
def test_a_resume_after_each_step_gives_the_batches_of_a_plain_loop(tmp_path, make, caplog):
    assert [b for last in range(13) for b in take(tmp_path, last, make())] == plain(12, make())
    assert caplog.text == ""


@pytest.mark.parametrize(("make", "loaded"), [(Shuffled, 4), (Seeking, 1)])
def test_a_resume_loads_again_only_this_epochs_batches(tmp_path, make, loaded):
    take(tmp_path, 13, make())
    take(tmp_path, 14, loader := make())
    assert loader.loaded == loaded


def test_an_epoch_that_cannot_be_repeated_is_reported(tmp_path, caplog):
    take(tmp_path, 2, [1, 2, 3])
    take(tmp_path, 3, [7, 8, 9])
    assert "this resume may not be exact" in caplog.text


def test_an_epoch_of_another_length_goes_on_from_the_same_share(tmp_path, caplog):
    take(tmp_path, 2, range(4))
    assert take(tmp_path, 3, range(8))[0][0] == 4
    assert "had 4 batches, and now has 8" in caplog.text


@pytest.mark.parametrize(("loader", "message"), [([], "no batch"), (iter([1]), "not an iterator")])
def test_a_loader_with_no_epochs_is_refused(tmp_path, loader, message):
    with pytest.raises(steward.Error, match=message):
        take(tmp_path, 1, loader)


def test_a_batch_before_the_first_step_is_refused(tmp_path):
    with pytest.raises(steward.Error, match="inside the steps"), steward.Loop(tmp_path) as loop:
        next(loop.batches([1]))


def test_a_loader_may_use_what_the_program_tracks(tmp_path, caplog):
    def launch(logdir, last_step):
        rng, seen = np.random.default_rng(0), {"count": 0, "sum": np.zeros(1)}

        class Loader:
            def __iter__(self):
                for index in rng.permutation(5):
                    seen["count"] += 1
                    seen["sum"] += index
                    yield index + rng.random()

        with steward.Loop(logdir, last_step=last_step) as loop:
            loop.track(rng=rng, seen=seen)
            batches = loop.batches(Loader())
            return [(next(batches), rng.random(), repr(seen)) for _ in loop]

    assert [b for last in range(9) for b in launch(tmp_path, last)] == launch(None, 8)
    assert caplog.text == ""


def test_a_shuffle_buffer_on_the_steps_generator_is_reported(tmp_path, caplog):
    class Buffered:
        def __iter__(self):
            buffer = list(range(1000))
            while buffer:
                yield [buffer.pop(np.random.randint(len(buffer))) for _ in range(8)]

    take(tmp_path, 50, Buffered())
    take(tmp_path, 51, Buffered())
    assert "this resume may not be exact" in caplog.text
