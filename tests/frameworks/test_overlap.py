"""Saves that overlap a step, and tensors on a GPU. `make test-gpu` runs this on a real one."""

import copy
import os

import pytest
import steward
import torch
from frameworks.fake_cuda import FakeCuda
from torch import nn

HAS_GPU = os.environ.get("STEWARD_TEST_GPU") == "1"
DEVICE = "cuda" if HAS_GPU else "cpu"
WIDTH = 256  # a weight is then over 64 KiB


@pytest.fixture(params=["gpu"] if HAS_GPU else ["cpu", "fake gpu"])
def place(request, monkeypatch):
    cuda = FakeCuda(monkeypatch) if request.param == "fake gpu" else None
    yield
    assert not cuda or (cuda.copied and not cuda.pinned and not cuda.unpinned)


class Model(nn.Sequential):
    """Its forward pass changes a small buffer and a large one."""

    def __init__(self):
        super().__init__(nn.Linear(WIDTH, WIDTH), nn.BatchNorm1d(WIDTH), nn.Linear(WIDTH, WIDTH))
        self.register_buffer("seen", torch.zeros(WIDTH, WIDTH))

    def forward(self, x):
        self.seen += x[0]
        return super().forward(x)


def make(**options):
    torch.manual_seed(0)
    model = Model().to(DEVICE)
    return model, torch.optim.AdamW(model.parameters(), **options)


def take_step(model, optimizer, step):
    """Every second one only accumulates."""
    loss = model(torch.randn(8, WIDTH).to(DEVICE)).square().mean()
    loss.backward()
    if step % 2:
        optimizer.step()
        optimizer.zero_grad()
    return loss


def plain_states(steps, **options):
    model, optimizer = make(**options)
    states = []
    for step in range(steps + 1):
        states.append(copy.deepcopy((model.state_dict(), optimizer.state_dict()["state"])))
        take_step(model, optimizer, step)
    return states


def assert_saved(run, step, states):
    stored = steward.load(run / f"model.ckpt-{step}")
    found = stored["model"], stored["optimizer"]["state"]
    torch.testing.assert_close(found, states[step], rtol=0, atol=0, check_device=False)


@pytest.mark.parametrize(
    "options", [{"overlap": True}, {"overlap": False}, {"overlap": True, "snapshot_limit": 0}]
)
def test_each_checkpoint_is_of_its_own_step(tmp_path, place, options):
    states = plain_states(7, fused=True)
    for last_step in (3, 7):
        model, optimizer = make(fused=True)
        with steward.Loop(tmp_path, last_step=last_step, save_steps=1, keep=0, **options) as loop:
            loop.track(model=model, optimizer=optimizer)
            for step in loop:
                loop.loss(take_step(model, optimizer, step))
            model.load_state_dict(states[0][0])  # which is no longer the run's affair
            optimizer.step()
    for step in range(8):
        assert_saved(tmp_path, step, states)


@pytest.mark.parametrize("how", ["data", "detach"])
@pytest.mark.parametrize("best_metric", [None, "error"])
def test_weights_that_are_swapped_for_an_evaluation_spoil_no_checkpoint(
    tmp_path, place, caplog, how, best_metric
):
    states, (model, optimizer) = plain_states(8), make()
    weight, options = model[0].weight, {"best_metric": best_metric, "overlap": True}
    with steward.Loop(tmp_path, last_step=8, save_steps=1, keep=0, **options) as loop:
        loop.track(model=model, optimizer=optimizer)
        for step in loop:
            if step >= 3:
                kept = weight.detach().clone()
                (weight.data if how == "data" else weight.detach()).zero_()
                loop.scalar("other", weight.sum())
                (weight.data if how == "data" else weight.detach()).copy_(kept)
            take_step(model, optimizer, step)
            loop.scalar("error", -step)
    saved = [step for step in range(9) if (tmp_path / f"model.ckpt-{step}.index").exists()]
    is_given_up = how == "detach" and not best_metric
    assert caplog.text.count("saves no longer overlap") == is_given_up
    assert saved[-1] == 8 and (is_given_up or len(saved) == 9)
    for step in saved:
        assert_saved(tmp_path, step, states)
    assert not isinstance(torch.Tensor.data, property)


def test_a_change_through_another_name_is_an_error_on_the_cpu(tmp_path):
    model = Model()
    optimizer, alias = torch.optim.SGD(model.parameters()), model[0].weight.data
    with (
        pytest.raises(steward.Error, match="'model/0.weight' changed before loop.before_update"),
        steward.Loop(tmp_path, last_step=9, save_steps=1, overlap=True) as loop,
    ):
        loop.track(model=model, optimizer=optimizer)
        for _ in loop:
            alias += 1
            optimizer.step()


def test_a_step_that_says_so_first_may_change_the_weights(tmp_path, place):
    model, optimizer = make()
    with steward.Loop(tmp_path, save_steps=1, keep=0, overlap=True) as loop:
        loop.track(model=model, optimizer=optimizer)
        for step in loop:
            loop.before_update()
            model[0].weight.detach().fill_(step + 1)
            if step == 3:
                loop.stop()
                break
        model[0].weight.detach().zero_()
    for step in range(1, 5):
        assert (steward.load(tmp_path / f"model.ckpt-{step}")["model"]["0.weight"] == step).all()


def test_a_nan_loss_is_rolled_back_and_not_committed(tmp_path, place):
    states, (model, optimizer), bad_steps = plain_states(6), make(), []
    options = {"max_rollbacks": 1, "on_rollback": lambda step, _: bad_steps.append(step)}
    with steward.Loop(tmp_path, last_step=6, save_steps=2, keep=0, overlap=True, **options) as loop:
        loop.track(model=model, optimizer=optimizer)
        for step in loop:
            loss = take_step(model, optimizer, step)
            if step == 2 and not bad_steps:
                model.seen += 1
                loss = loss * torch.nan
            loop.loss(loss.bfloat16())
    assert bad_steps == [2]
    for step in (2, 4, 6):
        assert_saved(tmp_path, step, states)


def test_an_exception_in_the_forward_pass_keeps_the_save_before_it(tmp_path, place):
    states, (model, optimizer) = plain_states(2), make()
    with (
        pytest.raises(ZeroDivisionError),
        steward.Loop(tmp_path, save_steps=1, overlap=True) as loop,
    ):
        loop.track(model=model, optimizer=optimizer)
        for step in loop:
            loop.loss(take_step(model, optimizer, step) * (1 / (2 - step)))
    assert_saved(tmp_path, 2, states)


def test_frozen_weights_are_restored_and_checked(tmp_path, place):
    def train(last_step, change):
        model, _ = make()
        model[0].requires_grad_(False)
        model[0].weight += change
        optimizer = torch.optim.AdamW(model[2].parameters())
        with steward.Loop(tmp_path, last_step=last_step, save_steps=1, overlap=True) as loop:
            loop.track(model=model, optimizer=optimizer)
            loop.freeze(model[0])
            for step in loop:
                take_step(model, optimizer, step)
                model[0].weight += step == 5
        return model[0].weight

    assert torch.equal(train(2, 0), train(4, 1))
    with pytest.raises(steward.Error, match="the frozen 'model/0.weight' has changed"):
        train(9, 0)


def test_a_change_that_comes_too_soon_is_not_committed_after_another_failure(tmp_path, place):
    states, (model, optimizer) = plain_states(2), make()
    with pytest.raises(steward.Error), steward.Loop(tmp_path, save_steps=1, overlap=True) as loop:
        loop.track(model=model, optimizer=optimizer)
        for step in loop:
            if step == 2:
                loop.loss(float("nan"))
                model[0].weight.detach()[-1] += 1
            take_step(model, optimizer, step)
    assert_saved(tmp_path, steward.load(tmp_path).step, states)


def test_an_update_that_no_hook_sees_is_not_overlapped(tmp_path, place):
    """As when a CUDA graph is replayed."""
    weight = nn.Parameter(torch.zeros(WIDTH, WIDTH, device=DEVICE))
    with steward.Loop(tmp_path, last_step=4, save_steps=1, overlap=True) as loop:
        loop.track(weight=weight, optimizer=torch.optim.SGD([weight]))
        for _ in loop:
            weight.data += 1
    for step in range(5):
        assert (steward.load(tmp_path / f"model.ckpt-{step}")["weight"] == step).all()


def test_weights_that_are_copied_to_be_listed_outlast_several_listings(tmp_path, place):
    model = nn.Conv2d(1024, 1024, 3).to(DEVICE, memory_format=torch.channels_last)
    optimizer, seen = torch.optim.SGD(model.parameters()), []
    options = {"best_metric": "error", "evaluates_first": True, "overlap": True}
    with steward.Loop(tmp_path, last_step=3, keep=0, **options) as loop:
        loop.track(model=model, optimizer=optimizer)
        for step in loop:
            seen.append(model.weight.detach().to("cpu", copy=True))
            loop.scalar("error", -step)
            model.weight.grad = torch.ones_like(model.weight)
            optimizer.step()
    for step, weight in enumerate(seen):
        assert steward.load(tmp_path / f"model.ckpt-{step}")["model"]["weight"].equal(weight)


def test_overlap_needs_an_optimizer(tmp_path):
    with (
        pytest.raises(steward.Error, match="needs a PyTorch optimizer"),
        steward.Loop(tmp_path, overlap=True) as loop,
    ):
        loop.track(model=make()[0])
        next(loop)


def test_with_overlap_the_host_waits_only_for_the_loss_of_the_step_before(tmp_path, monkeypatch):
    cuda = FakeCuda(monkeypatch)
    model = Model()
    optimizer = torch.optim.SGD(model.parameters())
    with steward.Loop(tmp_path, last_step=9, save_steps=3, overlap=True) as loop:
        loop.track(model=model, optimizer=optimizer)
        for step in loop:
            loss = model(torch.randn(8, WIDTH)).sum()
            loss.backward()
            optimizer.step()
            loop.loss(loss)
            assert cuda.host_waits == step - (step % 3 > 0)
            assert cuda.pins == 2  # the copy of the state, and the losses
