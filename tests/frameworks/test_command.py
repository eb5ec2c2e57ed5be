"""The command `steward`, with Python programs and their runs."""

import shutil
import sys

import pytest
import torch
from common import digest
from frameworks.launches import PROGRAMS
from gpt2 import make_model
from transformers import GPT2LMHeadModel


def check(launches, program, *flags):
    command = sys.executable, PROGRAMS / program, *flags
    return launches.start(launches.steward, "check", "--", *command)


@pytest.mark.parametrize("program", ["adapter.py", "jax_model.py", "workers.py"])
def test_check_finds_a_right_script_exact(launches, program):
    checking = check(launches, program)
    assert "\nexact: " in checking.ends()
    assert not launches.logdir.exists()
    checking.leaves_nothing()


def test_check_finds_a_forgotten_optimizer(launches):
    report = check(launches, "adapter.py", "--forget-optimizer").ends(1)
    assert "\nstate is missing: " in report
    assert "model/0.adapter.1.weight" in report


def test_pretrained_weights_train_and_go_back_to_hugging_face(launches, tmp_path):
    pretrained, trained = tmp_path / "pretrained", tmp_path / "trained"
    torch.manual_seed(7)
    source = make_model()
    source.save_pretrained(pretrained)
    plain = launches.python("gpt2.py", "--pretrained", pretrained, "--plain")
    plain.ends()

    assert launches.python("gpt2.py", "--pretrained", pretrained).result() == plain.result()
    trained.mkdir()
    shutil.copy(pretrained / "config.json", trained)
    names = "--include", "model/*", "--strip-prefix", "model/"
    target = trained / "model.safetensors"
    launches.start(launches.steward, "export", "run", "--to", target, *names).ends()

    loaded, problems = GPT2LMHeadModel.from_pretrained(trained, output_loading_info=True)
    assert not any(problems.values())
    assert loaded.lm_head.weight is loaded.transformer.wte.weight
    assert digest(loaded) == plain.says(r"trained: (\w+)") != digest(source)
