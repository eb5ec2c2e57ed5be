"""One rank of a job that goes through the rules for what ranks share, each with a run of its own.

It is launched as `sharing.py begin` on two ranks, and then as `sharing.py resume` on three.
"""

import contextlib
import sys
from pathlib import Path

import pytest
import steward
import torch
import torch.distributed as dist
from common import digest, say
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo")
RANK, SIZE = dist.get_rank(), dist.get_world_size()
IS_RESUME = sys.argv[1] == "resume"


def make_module(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(3, 5), nn.Linear(5, 1))


def shard(module):
    return fully_shard(module, mesh=init_device_mesh("cpu", (SIZE,)))


def open_loop(name, last_step=1, **options):
    return steward.Loop(name, last_step=last_step, **options)


def begin_or_be_refused(loop, name):
    try:
        list(loop)
    except steward.Error as error:
        say(error)
        assert IS_RESUME and f"'{name}" in str(error)
    else:
        assert not IS_RESUME


# ---- On another number of ranks ----


def replicas_resume():
    tally = torch.zeros(2)
    with open_loop("replicas") as loop:
        loop.track_replicas(tally=tally)
        for _ in loop:
            tally += SIZE
    assert tally.tolist() == [2, 2]


def equal_modules_resume():
    module = make_module(seed=SIZE)
    with open_loop("equal") as loop:
        loop.track(module=module)
        list(loop)
    assert digest(module) == digest(make_module(seed=2))


def unequal_modules_are_refused():
    with open_loop("unequal") as loop:
        loop.track(module=make_module(seed=RANK))
        begin_or_be_refused(loop, "module")


def other_state_is_refused_unless_optional():
    tally = torch.zeros(1)
    with open_loop("own") as loop:
        loop.track(tally=tally)
        begin_or_be_refused(loop, "tally")
    with open_loop("own") as loop:
        loop.track(tally=tally)
        loop.optional("tally", lambda: tally.fill_(7))
        list(loop)
    assert tally.item() == (7 if IS_RESUME else 0)


def own_state_beside_a_model_is_refused():
    state = {"model": make_module(), "generator": torch.Generator()}
    with open_loop("mixed") as loop:
        loop.track(state=state)
        begin_or_be_refused(loop, "state")


def reduced_gradients_resume():
    for wrap in DistributedDataParallel, shard:
        model = wrap(make_module())
        with open_loop(f"pending-{wrap.__name__}") as loop:
            loop.track(model=model)
            for _ in loop:
                model(torch.ones(4, 3)).sum().backward()
        gradient = list(model.parameters())[-1].grad
        assert (gradient.full_tensor() if wrap is shard else gradient).item() == 4


def generators_are_seeded_anew():
    def draw(seed):
        torch.manual_seed(seed)
        with open_loop("generators") as loop:
            loop.track_replicas(tally=torch.zeros(1))
            list(loop)
        return torch.rand(1).item()

    drawn = draw(RANK)
    if IS_RESUME:
        torch.manual_seed(RANK)
        assert drawn != torch.rand(1).item()
        assert drawn == draw(RANK) != draw(RANK + 10)


def shards_resume_with_no_fsdp():
    module = make_module(seed=SIZE)
    model = DistributedDataParallel(module) if IS_RESUME else shard(module)
    optimizer = torch.optim.AdamW(model.parameters())
    with open_loop("sharded") as loop:
        loop.track(model=model, optimizer=optimizer)
        for _ in loop:
            model(torch.randn(4, 3)).sum().backward()
            optimizer.step()
    state = steward.load("sharded")
    assert digest(module, optimizer) == digest(state["model"], state["optimizer"])


# ---- On the same number ----


def accumulate(name, wrap, last_step):
    """Updates in every third step. DDP does not reduce the gradients of the other two."""
    model = wrap(make_module())
    optimizer = torch.optim.AdamW(model.parameters())
    torch.manual_seed(RANK)
    with open_loop(name, last_step) as loop:
        loop.track(model=model, optimizer=optimizer)
        for step in loop:
            updates = step % 3 == 2
            holds_back = hasattr(model, "no_sync") and not updates
            with model.no_sync() if holds_back else contextlib.nullcontext():
                model(torch.randn(4, 3)).square().mean().backward()
            if updates:
                optimizer.step()
                optimizer.zero_grad()
    return digest(model, optimizer)


def accumulation_spans_a_resume():
    for wrap in DistributedDataParallel, shard:
        accumulate(wrap.__name__, wrap, 5)
        assert accumulate(wrap.__name__, wrap, 9) == accumulate(None, wrap, 9)


def gradients_that_fsdp_holds_back_are_refused():
    model = shard(make_module())
    model.set_requires_gradient_sync(False)
    with pytest.raises(steward.Error, match="has not reduced"), open_loop("held", 2) as loop:
        loop.track(model=model)
        for _ in loop:
            model(torch.randn(4, 3)).sum().backward()


def own_ddp_models_may_differ():
    for is_new in True, False:
        model = DistributedDataParallel(make_module())
        with open_loop("different") as loop:
            loop.track_own(model=model)
            for _ in loop:
                assert is_new
                model.module[1].bias.data.fill_(RANK)
        assert model.module[1].bias.item() == RANK


def frozen_weights_are_shared():
    for seed in 0, 1:
        module = make_module(seed)
        module[0].requires_grad_(False)
        with open_loop("frozen") as loop:
            loop.track(model=DistributedDataParallel(module))
            loop.freeze(module[0])
            list(loop)
        assert digest(module) == digest(make_module(0))
    assert Path("frozen/model.ckpt-0.data-00002-of-00003").samefile(
        "frozen/model.ckpt-1.data-00002-of-00003"
    )


def loops_can_have_fewer_ranks():
    pair = dist.new_group([1, 2])
    for is_new in True, False:
        tally = torch.zeros(1)
        with open_loop("pair" if RANK else "alone", group=pair if RANK else False) as loop:
            loop.track(tally=tally)
            for _ in loop:
                assert is_new
                tally += RANK + 1
        assert tally.item() == RANK + 1
    assert steward.load("pair" if RANK else "alone")["tally"].item() == (2 if RANK else 1)


def whole_group_follows_a_smaller_one():
    replicas_resume()


RULES = [
    replicas_resume,
    equal_modules_resume,
    unequal_modules_are_refused,
    other_state_is_refused_unless_optional,
    own_state_beside_a_model_is_refused,
    reduced_gradients_resume,
    generators_are_seeded_anew,
    shards_resume_with_no_fsdp,
]
if IS_RESUME:
    RULES += [loops_can_have_fewer_ranks, whole_group_follows_a_smaller_one]
else:
    RULES += [
        accumulation_spans_a_resume,
        gradients_that_fsdp_holds_back_are_refused,
        own_ddp_models_may_differ,
        frozen_weights_are_shared,
    ]
for rule in RULES:
    rule()
    say(f"rank {RANK} has passed {rule.__name__}")
    dist.barrier()
dist.destroy_process_group()
