"""PyTorch's objects, in the test's own process."""

import collections
import copy
import weakref

import pytest
import steward
import torch
from support.loops import run, through_a_checkpoint
from torch import nn


def same(a, b):
    torch.testing.assert_close(a, b, rtol=0, atol=0, check_stride=True)


def assert_resumes(tmp_path, make, last_step=6):
    """`make` gives a step and what to track. Each step is a launch of its own."""
    torch.manual_seed(0)
    step, plain = make()
    for _ in range(last_step):
        step()
    for last in range(last_step + 1):
        torch.manual_seed(0)
        step, tracked = make()
        run(tmp_path, last, step, **tracked)
    same(tracked["model"].state_dict(), plain["model"].state_dict())
    return tracked


def trainer(model, optimizer, shape=(5, 4), dtype=None, **more):
    def step():
        optimizer.zero_grad()
        model(torch.randn(shape, dtype=dtype)).square().mean().backward()
        optimizer.step()
        for scheduler in more.values():
            scheduler.step()

    return step, {"model": model, "optimizer": optimizer, **more}


def small():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 2))


@pytest.mark.parametrize("name", ["AdamW", "Adafactor", "Adagrad", "NAdam", "RMSprop", "ASGD"])
def test_optimizers_and_schedules_resume(tmp_path, name):
    def make():
        model, schedules = small(), torch.optim.lr_scheduler
        optimizer = getattr(torch.optim, name)(model.parameters())
        parts = [
            schedules.LambdaLR(optimizer, lambda s: 1 + s),
            schedules.MultiStepLR(optimizer, [2]),
        ]
        return trainer(model, optimizer, scheduler=schedules.SequentialLR(optimizer, parts, [2]))

    assert_resumes(tmp_path, make)


def test_channels_last_weights_and_moments_keep_their_layout(tmp_path):
    def make():
        model = nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last)
        return trainer(model, torch.optim.AdamW(model.parameters(), fused=True), (2, 3, 5, 5))

    tracked = assert_resumes(tmp_path, make)
    weight = tracked["model"].weight
    assert tracked["optimizer"].state[weight]["exp_avg"].stride() == weight.stride()


class MasterWeights(torch.optim.Optimizer):
    def __init__(self, parameters):
        super().__init__(parameters, {})

    @torch.no_grad()
    def step(self):
        for p in self.param_groups[0]["params"]:
            state = self.state[p]
            state.setdefault("recent", collections.deque(maxlen=2)).append(p.grad.float() / 3)
            p.copy_(state.setdefault("master", p.float()).sub_(sum(state["recent"]), alpha=0.03))


def test_float32_state_of_a_bfloat16_parameter_is_not_rounded(tmp_path):
    def make():
        model = nn.Linear(4, 30, dtype=torch.bfloat16)
        return trainer(model, MasterWeights(model.parameters()), dtype=torch.bfloat16)

    state = assert_resumes(tmp_path, make)["optimizer"].state
    assert {each["master"].dtype for each in state.values()} == {torch.float32}


@pytest.mark.parametrize("set_to_none", [True, False])
@pytest.mark.parametrize("zeroes_first", [True, False])
def test_gradients_accumulate_across_resumes(tmp_path, zeroes_first, set_to_none):
    def make():
        model, state = small(), {"count": 0}
        optimizer = torch.optim.SGD(model.parameters(), 0.1)

        def step():
            if zeroes_first and state["count"] % 3 == 0:
                optimizer.zero_grad(set_to_none)
            model(torch.randn(5, 4)).square().mean().backward()
            state["count"] += 1
            if state["count"] % 3 == 0:
                optimizer.step()
                zeroes_first or optimizer.zero_grad(set_to_none)

        return step, {"model": model, "state": state}

    assert_resumes(tmp_path, make, 9)


def test_names_are_plain_and_used_gradients_are_not_stored(tmp_path):
    inner = nn.Linear(4, 4)
    model = nn.Sequential(torch.compile(inner, backend="eager"), nn.Linear(4, 4))
    model[1].weight = inner.weight
    optimizer = torch.optim.Adam(model.parameters())

    def step():
        inner(torch.ones(4)).sum().backward()
        optimizer.step()

    run(tmp_path, 1, step, model=torch.compile(model, backend="eager"), optimizer=optimizer)
    index = (tmp_path / "model.ckpt-1.index").read_bytes()
    assert (
        b"_orig_mod" not in index
        and b"model/0.weight" not in index.partition(b"steward/gradients")[2]
    )
    state = steward.load(tmp_path)
    assert state["model"]["1.weight"] is state["model"]["0.weight"]
    plain = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    plain.load_state_dict(state["model"])
    same(plain[1].weight, inner.weight)
    optimizer.load_state_dict(state["optimizer"])
    with pytest.raises(
        steward.Error, match="'model/0.bias' as float32.*bfloat16|'model/1.*bfloat16"
    ):
        run(tmp_path, 2, model=model.to(torch.bfloat16), optimizer=optimizer)


def test_flags_that_a_step_has_changed_come_back(tmp_path):
    model = small().eval().requires_grad_(False)
    resumed = copy.deepcopy(model)
    run(tmp_path, 1, lambda: model[1].train().requires_grad_(), model=model)
    resumed[0].weight.requires_grad_()
    run(tmp_path, 1, model=resumed)
    assert [layer.training for layer in resumed] == [False, True, False, False]
    assert [p.requires_grad for p in resumed.parameters()] == [
        True,
        False,
        True,
        True,
        False,
        False,
    ]


def test_an_optimizer_with_its_parameters_in_another_order_is_refused(tmp_path):
    model = nn.Sequential(nn.Linear(4, 4, bias=False), nn.Linear(4, 4, bias=False))
    step, tracked = trainer(model, torch.optim.Adam(model.parameters()))
    run(tmp_path, 1, step, **tracked)
    with pytest.raises(steward.Error, match="was '0.weight', and is now '1.weight'"):
        run(tmp_path, 2, model=model, optimizer=torch.optim.Adam([*model.parameters()][::-1]))


def test_tensors_and_values_come_back_as_they_were(tmp_path):
    grid = torch.arange(6).reshape(2, 3)
    dtypes = [torch.bool, torch.bfloat16, torch.float8_e4m3fnuz, torch.uint16, torch.complex64]
    tensors = [grid.to(dtype) for dtype in dtypes] + [grid.T, torch.empty(0, 2), (grid * 1j).conj()]
    tensors += [nn.Parameter(torch.ones(())), torch.ones(2, requires_grad=True)]
    values = [torch.float16, torch.device("cpu"), torch.Size([1, 2])]
    generator = torch.Generator().manual_seed(5)
    back = through_a_checkpoint(tmp_path, (tensors, values, generator))
    for value, resumed in zip(tensors, back[0], strict=True):
        assert (repr(resumed), resumed.stride()) == (repr(value), value.stride())
    assert repr(back[1]) == repr(values)
    same(torch.rand(2, generator=back[2]), torch.rand(2, generator=generator))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.LazyLinear(2), "'value/weight': its module is lazy"),
        (lambda: nn.Linear(2, 2, device="meta"), "meta device"),
        (lambda: [torch.ones(2).to_sparse()], "'value/0': it is not a dense tensor"),
    ],
)
def test_a_tensor_with_no_plain_elements_is_named(tmp_path, make, message):
    with pytest.raises(steward.Error, match=message):
        run(tmp_path, 1, pytest.fail, value=make())


def test_a_rollback_frees_the_old_moments_and_clears_bad_gradients(tmp_path):
    model = small()
    step, tracked = trainer(model, torch.optim.Adam(model.parameters()))
    moments, gradients = [], []
    with steward.Loop(tmp_path, last_step=2, save_steps=1, max_rollbacks=1) as loop:
        loop.track(**tracked)
        for _ in loop:
            gradients.append(model[0].weight.grad)
            step()
            moments.append(weakref.ref(tracked["optimizer"].state[model[0].weight]["exp_avg"]))
            loop.loss(float("nan") if len(moments) == 2 else 0.0)
    assert moments[1]() is None and not gradients[2].any()


def test_a_frozen_module_keeps_its_statistics_and_cannot_be_moved(tmp_path):
    def launch(last_step, action):
        model = small()
        with steward.Loop(tmp_path, last_step=last_step) as loop:
            loop.track(model=model)
            loop.freeze(model[:2])
            for _ in loop:
                action(model)
        return model

    trained = launch(2, lambda model: model(torch.randn(5, 4)))
    same(launch(2, None).state_dict(), trained.state_dict())
    with pytest.raises(steward.Error, match="the frozen 'model/0.weight' has been replaced"):
        launch(3, lambda model: model.double().float())


def test_a_warm_start_leaves_the_optimizer_alone(tmp_path):
    def make():
        model = small()
        return trainer(model, torch.optim.Adam(model.parameters()))

    (step, source), (_, new) = make(), make()
    run(tmp_path / "source", 2, step, **source)
    run(tmp_path / "new", 0, None, {"warm_start": tmp_path / "source"}, **new)
    same(new["model"].state_dict(), source["model"].state_dict())
    assert not new["optimizer"].state


# ---- What programs do around their optimizers ----


def held_group():
    model, rate = small(), torch.tensor(0.1)
    optimizer = torch.optim.Adam(model.parameters(), rate)
    group, (step, tracked) = optimizer.param_groups[0], trainer(model, optimizer)
    return lambda: (rate.uniform_(0, 0.1), group.update(eps=torch.rand(()).item()), step()), tracked


class Wrapper(torch.optim.Optimizer):
    def __init__(self, parameters):
        super().__init__(parameters, {})
        self.base = torch.optim.Adam(self.param_groups)
        self.param_groups, self.state = self.base.param_groups, self.base.state

    def step(self):
        self.param_groups[0]["lr"] *= 2
        self.base.step()


def wrapped_optimizer():
    model = small()
    return trainer(model, Wrapper(model.parameters()))


def untracked_temperature():
    model, temperature = small(), nn.Parameter(torch.ones(()))
    model.register_forward_hook(lambda module, inputs, output: output * temperature)
    return trainer(model, torch.optim.Adam([*model.parameters(), temperature], 0.1))


def unfreezing():
    model = small()
    step, tracked = trainer(model, optimizer := torch.optim.Adam(model[3].parameters()))

    def unfreeze_and_step():
        if model[1].num_batches_tracked == 2:
            optimizer.add_param_group({"params": model[0].parameters(), "lr": 0.1})
        model.zero_grad()
        step()

    return unfreeze_and_step, tracked


def head_that_rests():
    model = nn.ModuleList([nn.Linear(4, 1), nn.Linear(4, 1)])
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        optimizer.zero_grad(set_to_none=False)
        model[torch.randint(2, ())](torch.randn(4)).backward()
        optimizer.step()

    return step, {"model": model, "optimizer": optimizer}


def changing_buffers():
    model = nn.Module()
    for name, first in {"mean": torch.tensor(0), "seen": torch.zeros(0), "late": None}.items():
        model.register_buffer(name, first)

    def step():
        model.mean, model.seen = (
            (model.mean + torch.rand(())) / 2,
            torch.cat([model.seen, torch.rand(1)]),
        )
        model.late = model.seen.sum() + (model.late or 0)

    return step, {"model": model}


class Trainer:
    def __init__(self):
        self.model, self.count = nn.Embedding(9, 2, sparse=True), 0
        self.optimizer = torch.optim.SparseAdam(self.model.parameters())

    def step(self):
        self.model(torch.randint(9, (2,))).sum().backward()
        self.count += 1
        if self.count % 2 == 0:
            self.optimizer.step()
            self.optimizer.zero_grad()

    def state_dict(self):
        return [self.model.state_dict(), self.optimizer.state_dict(), self.count]

    def load_state_dict(self, state):
        self.model.load_state_dict(state[0])
        self.optimizer.load_state_dict(state[1])
        self.count = state[2]


def accumulating_trainer():
    return (whole := Trainer()).step, {"model": whole}


def persistent_validation():
    step, tracked = trainer(model := small(), torch.optim.Adam(model.parameters()))
    loader = torch.utils.data.DataLoader(range(2), num_workers=1, persistent_workers=True)
    return lambda: (step(), list(loader)), tracked


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "make",
    [
        held_group,
        wrapped_optimizer,
        untracked_temperature,
        unfreezing,
        head_that_rests,
        changing_buffers,
        accumulating_trainer,
        persistent_validation,
    ],
)
def test_common_patterns_resume(tmp_path, make):
    assert_resumes(tmp_path, make)


def test_a_forgotten_optimizer_or_scheduler_is_reported(tmp_path, caplog):
    step, tracked = trainer(model := small(), optimizer := torch.optim.Adam(model.parameters()))
    run(tmp_path / "right", 1, step, **tracked)
    assert caplog.text == ""
    run(tmp_path / "a", 1, step, model=model)
    assert "the Adam that the steps use is not tracked" in caplog.text
    torch.optim.lr_scheduler.StepLR(optimizer, 1)
    run(tmp_path / "b", 1, step, **tracked)
    assert "the scheduler of the Adam is not tracked" in caplog.text
    with pytest.raises(steward.Error, match="track the optimizer itself"):
        run(tmp_path / "c", 1, step, optimizer=optimizer.state_dict())


def test_an_optimizer_that_only_shows_the_groups_of_an_inner_one_resumes(tmp_path):
    class Wrapper(torch.optim.Optimizer):
        param_groups = property(lambda self: self.inner.param_groups)
        state = property(lambda self: self.inner.state)

        def __init__(self, inner):
            self.inner = inner
            for name in ("step", "zero_grad", "state_dict", "load_state_dict"):
                setattr(self, name, getattr(inner, name))

    def make():
        model = small()
        return trainer(model, Wrapper(torch.optim.AdamW(model.parameters())))

    assert_resumes(tmp_path, make)
