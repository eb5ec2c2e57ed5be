"""A cell of a real IPython kernel."""

import os
import signal
import sys

import pytest
from cluster.tasks import PATIENCE, wait_for
from frameworks.launches import restored_step
from jupyter_client import BlockingKernelClient
from support.kills import saved_step

IMPORTS = """
import itertools, os, time, torch, steward
from common import digest
from workers import Noisy

def set_up():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Dropout(0.1), torch.nn.Linear(4, 1))
    loader = torch.utils.data.DataLoader(Noisy(40), 4, shuffle=True, num_workers=2)
    return model, torch.optim.AdamW(model.parameters()), loader

def train(x):
    optimizer.zero_grad()
    model(x).square().mean().backward()
    optimizer.step()
"""
SET_UP = "model, optimizer, loader = set_up()"
PLAIN = """
for _ in range(3):
    for x in loader:
        train(x)
print("result:", digest(model, optimizer))
"""
TRAIN = """
with steward.Loop("run", last_step=30) as loop:
    loop.track(model=model, optimizer=optimizer)
    batches = loop.batches(loader)
    for step in loop:
        if os.path.exists(f"pause-{step}"):
            os.rename(f"pause-{step}", "paused")
            while os.path.exists("paused"):
                time.sleep(0.005)
        train(next(batches))
print("result:", digest(model, optimizer))
"""


class Notebook:
    def __init__(self, launches):
        self.directory = launches.directory
        file = self.directory / "kernel.json"
        self.client = BlockingKernelClient(connection_file=str(file), transport="ipc")
        self.client.ip = "kernel"  # a relative path, since a socket's must be short
        self.client.write_connection_file()
        self.kernel = launches.start(sys.executable, "-m", "ipykernel_launcher", "-f", file)
        self.client.start_channels(hb=False)
        self.client.wait_for_ready(timeout=PATIENCE)

    def output_of(self, cell):
        """What the notebook shows below that cell, once it has ended."""
        shown = ""
        while True:
            message = self.client.get_iopub_msg(timeout=PATIENCE)
            content = message["content"]
            if message["parent_header"].get("msg_id") != cell:
                continue
            if content.get("execution_state") == "idle":
                return shown
            shown += content.get("text", "")
            if message["msg_type"] == "error":
                shown += f"raised {content['ename']}: {content['evalue']}\n"

    def run(self, code):
        return self.output_of(self.client.execute(code))

    def interrupt_in(self, code, step):
        """Jupyter signals the kernel's process group."""
        (self.directory / f"pause-{step}").touch()
        cell = self.client.execute(code, stop_on_error=False)
        wait_for((self.directory / "paused").exists, self.kernel)
        os.killpg(self.kernel.process.pid, signal.SIGINT)
        (self.directory / "paused").unlink()
        return self.output_of(cell)


@pytest.fixture
def notebook(launches, monkeypatch):
    monkeypatch.chdir(launches.directory)
    opened = Notebook(launches)
    yield opened
    opened.client.stop_channels()


def test_interrupted_cell_resumes_when_it_is_run_again(notebook, launches):
    assert notebook.run(IMPORTS) == notebook.run(SET_UP) == ""
    expected = notebook.run(PLAIN)
    assert expected.startswith("result: ")

    for step, cell in [(4, SET_UP + TRAIN), (13, TRAIN), (22, SET_UP + TRAIN)]:
        shown = notebook.interrupt_in(cell, step)
        assert "SIGINT" in shown and "raised Preempted" in shown
        assert "result" not in shown
        assert saved_step(launches.logdir) == step + 1

    shown = notebook.run(TRAIN)
    assert restored_step(shown) == 23
    assert expected in shown
    assert expected in notebook.run(SET_UP + TRAIN), "a finished run gives its weights back"
    endless = 'os.rename("pause-0", "paused")\nwhile True: time.sleep(0.005)'
    assert "raised KeyboardInterrupt" in notebook.interrupt_in(endless, 0)
