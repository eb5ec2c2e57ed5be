"""Where Steward means to differ. Each function edits TensorFlow's Result into Steward's.

docs/migrating.md tells users of each.
"""

import re

import numpy as np
from differential.result import Event, exact

GRAPHS = ("graph_def", "meta_graph_def")
SUFFIXES = (".index", ".data-00000-of-00001", ".meta")


def costs(result):
    """(step, cost) of each run, in order."""
    runs = (re.fullmatch(r"hook after_run (\d+) cost=(.*)", call) for call in result.calls)
    return [(int(run[1]), exact_float32(run[2])) for run in runs if run]


def exact_float32(text):
    return float(np.float32(text))


def saves_at_creation(result):
    """The positions of the CHECKPOINT events that come before a session's first step."""
    events = result.events
    return [
        i
        for i, event in enumerate(events)
        if event.kind == "CHECKPOINT"
        and (events[i - 1].kind in GRAPHS or events[i - 1][:2] == ("START", event.step))
    ]


def set_state(directory, steps):
    paths = [f'"LOGDIR/model.ckpt-{step}"' for step in steps]
    directory.state = [f"model_checkpoint_path: {paths[-1]}"]
    directory.state += [f"all_model_checkpoint_paths: {path}" for path in paths]


def listed_steps(directory):
    return [int(re.search(r'-(\d+)"', line)[1]) for line in directory.state[1:]]


def delete_checkpoint(directory, step):
    name = f"model.ckpt-{step}"
    del directory.checkpoints[name]
    directory.files -= {name + suffix for suffix in SUFFIXES}
    set_state(directory, [other for other in listed_steps(directory) if other != step])


def a_restored_checkpoint_is_not_saved_again(result):
    for i in reversed(saves_at_creation(result)):
        event = result.events[i]
        if f"model.ckpt-{event.step}" in result.found.checkpoints or event in result.events[:i]:
            del result.events[i]
            for call in (f"listener before_save {event.step}", f"listener after_save {event.step}"):
                if call in result.calls:
                    del result.calls[len(result.calls) - 1 - result.calls[::-1].index(call)]


def state_paths_are_relative(result):
    result.directory.state = [line.replace("LOGDIR/", "") for line in result.directory.state]


def a_limit_of_two_applies_at_once(result):
    for step in listed_steps(result.directory)[:-2]:
        delete_checkpoint(result.directory, step)


def a_supervisor_saves_at_its_stop(result):
    directory, step = result.directory, int(result.last_values["global_step"])
    name = f"model.ckpt-{step}"
    directory.checkpoints[name] = {key: exact(value) for key, value in result.last_values.items()}
    directory.files |= {name + suffix for suffix in SUFFIXES}
    set_state(directory, [*listed_steps(directory), step])
    result.events.insert(-1, Event("CHECKPOINT", step, "LOGDIR/model.ckpt"))


def a_save_waits_for_every_hook(result):
    """So that a later hook can still find the state unsound."""
    calls = result.calls
    for i in reversed(range(len(calls) - 2)):
        if calls[i].startswith("listener before_save") and calls[i + 2].startswith("hook after_"):
            calls.insert(i, calls.pop(i + 2))


def a_finished_run_takes_no_step(result):
    ((step, _),) = costs(result)
    result.calls = [call for call in result.calls if "_run" not in call]
    result.events = [event for event in result.events if event.step != step]
    result.directory = result.found


def an_interrupted_run_still_ends_at_step_four(result):
    last_run = next(i for i, call in enumerate(result.calls) if call.startswith("hook after_run 4"))
    del result.calls[last_run + 1 : result.calls.index("hook end")]
    result.events = [event for event in result.events if event.step <= 4]
    delete_checkpoint(result.directory, 6)


def the_graph_is_logged_once(result):
    events = result.events
    result.events = [e for i, e in enumerate(events) if e.kind not in GRAPHS or e not in events[:i]]


def each_session_logs_a_start(result):
    """TensorFlow logs one only from a summary hook, and none after a recovery."""
    for i in reversed(saves_at_creation(result)):
        start = Event("START", result.events[i].step + 1, "")
        if result.events[i + 1] != start:
            result.events.insert(i + 1, start)


def a_recovery_restarts_the_summary_interval(result):
    """TensorBoard drops the point of a repeated step, so it is written again."""
    i, start = [(i, event) for i, event in enumerate(result.events) if event.kind == "START"][-1]
    result.events.insert(i + 1, Event("error", start.step, dict(costs(result))[start.step]))


def the_graph_file_is_binary(result):
    result.directory.files.remove("graph.pbtxt")
    result.directory.files.add("graph.pb")


def the_loss_is_logged_at_each_step(result):
    """For a model that has a loss, and no summaries of its own."""
    after_start = [event.kind for event in result.events].index("START") + 1
    result.events[after_start:after_start] = [Event("loss", *run) for run in costs(result)]


def an_event_file_awaits_reported_values(result):
    """Even with every service off."""
    result.events[:0] = [Event("file_version"), *map(Event, GRAPHS), Event("START", 1, "")]


def a_trace_is_logged_at_its_step(result):
    for i, event in enumerate(result.events):
        if event.kind == "tagged_run_metadata":
            result.events[i] = event._replace(step=int(event.value.removeprefix("step_")))


def logged_numbers_have_six_digits(result):
    def shorten(number):
        return f"{exact_float32(number[0]):g}"

    result.calls = [re.sub(r"(?<=^log cost = )\S+", shorten, call) for call in result.calls]
