"""Runs each set-up in tf.compat.v1.train and in Steward, from one .meta file, and compares."""

import copy
import subprocess

import pytest
import tensorflow as tf
from differential import differences as d
from differential import models, reference, result
from differential.reference import MONITORED, SINGULAR, SUPERVISOR, TRAINING


def start(*differences, api=TRAINING, **settings):
    """One start of the program, and what turns TensorFlow's result into Steward's."""
    return {"api": api, **settings}, differences


FILES = (d.state_paths_are_relative, d.the_graph_file_is_binary)
USUAL = (d.the_graph_is_logged_once, *FILES)
RESTORED = (d.a_restored_checkpoint_is_not_saved_again, *USUAL)
LISTENED = (d.each_session_logs_a_start, d.a_save_waits_for_every_hook)
ABORTED, UNAVAILABLE, INTERNAL = tf.errors.ABORTED, tf.errors.UNAVAILABLE, tf.errors.INTERNAL

# A model, and the starts that follow each other in one run directory.
SETUPS = {
    "intervals_and_chief_only_hooks": (
        models.regression,
        start(*USUAL, last_step=11, save_steps=4, summary_steps=3, rate_steps=2, chief_only=True),
    ),
    "defaults_then_a_resume_then_a_finished_run": (
        models.regression,
        start(*USUAL, last_step=3),
        start(*RESTORED, last_step=5),
        start(d.a_finished_run_takes_no_step, *RESTORED, last_step=5),
    ),
    "retention_lowered_on_resume": (
        models.regression,
        start(*USUAL, last_step=5, save_steps=1, keep=4),
        start(d.a_limit_of_two_applies_at_once, *RESTORED, last_step=7, save_steps=1, keep=2),
    ),
    "keep_all_and_no_graph": (
        models.regression,
        start(
            d.the_graph_is_logged_once,
            d.state_paths_are_relative,
            last_step=6,
            save_steps=1,
            keep=0,
            no_graph=True,
        ),
    ),
    "num_steps_counted_anew": (
        models.reference_variables,
        start(*USUAL, num_steps=3, save_steps=2, summary_steps=1),
        start(*RESTORED, num_steps=3, save_steps=2),
    ),
    "num_steps_interrupted": (
        models.regression,
        start(*USUAL, num_steps=4, save_steps=2, runs=2),
        start(
            d.an_interrupted_run_still_ends_at_step_four,
            *RESTORED,
            num_steps=4,
            save_steps=2,
        ),
    ),
    "recovery_with_locals_and_tables": (
        models.locals_and_tables,
        start(
            d.each_session_logs_a_start,
            d.a_recovery_restarts_the_summary_interval,
            *RESTORED,
            last_step=5,
            save_steps=2,
            summary_steps=2,
            fail_at=4,
            fail_with=ABORTED,
            final_ops=True,
        ),
    ),
    "an_error_that_is_not_recovered_from": (
        models.reference_variables,
        start(*USUAL, save_steps=2, fail_at=4, fail_with=INTERNAL),
    ),
    "queue_pipeline_to_its_end": (
        models.queue_pipeline,
        start(*USUAL, save_steps=4, summary_steps=2, final_ops=True),
    ),
    "a_listener_stops_then_hears_a_recovery": (
        models.regression,
        start(*LISTENED, *USUAL, api=MONITORED, save_steps=2, listener_stops_at=4),
        start(
            *LISTENED,
            *RESTORED,
            api=MONITORED,
            save_steps=2,
            last_step=7,
            fail_at=2,
            fail_with=UNAVAILABLE,
        ),
    ),
    "a_singular_session_does_not_recover": (
        models.regression,
        start(*LISTENED, *USUAL, api=SINGULAR, save_steps=2, fail_at=4, fail_with=ABORTED),
    ),
    "a_worker_writes_nothing_and_has_no_chief_only_hooks": (
        models.locals_only,
        start(worker=True, chief_only=True, runs=2, final_ops=True),
    ),
    "logging_and_final_ops_with_the_services_off": (
        models.regression,
        start(
            d.logged_numbers_have_six_digits,
            d.an_event_file_awaits_reported_values,
            last_step=5,
            log_runs=2,
            final_ops=True,
            save_steps=0,
            summary_steps=0,
            rate_steps=0,
        ),
    ),
    "profiler": (
        models.regression,
        start(d.a_trace_is_logged_at_its_step, *USUAL, last_step=5, profile_steps=2),
    ),
    "a_loss_and_no_summaries": (
        models.loss_without_summaries,
        start(d.the_loss_is_logged_at_each_step, *USUAL, last_step=3),
    ),
    "supervisor_then_a_resume": (
        models.regression,
        start(*FILES, api=SUPERVISOR, runs=0),
        start(
            d.a_restored_checkpoint_is_not_saved_again,
            d.a_supervisor_saves_at_its_stop,
            *FILES,
            api=SUPERVISOR,
            runs=3,
        ),
    ),
    "supervisor_on_a_queue_pipeline": (
        models.queue_pipeline,
        start(d.a_supervisor_saves_at_its_stop, *FILES, api=SUPERVISOR),
    ),
}


def run_tensorflow(model, logdir, settings):
    found = result.read_directory(logdir)
    program = reference.Program(logdir, settings)
    program.run(model)
    return result.observe(logdir, program.calls, found=found, last_values=program.last_values)


def start_steward(build, model, logdir, settings):
    words = [f"{name}={int(value)}" for name, value in settings.items()]
    command = [build / "tests/training_setup_tf", model, logdir, *words]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize("name", SETUPS)
def test_steward_does_what_tensorflow_does(name, build, tmp_path):
    model, *starts = SETUPS[name]
    meta = tmp_path / "model.meta"
    models.export(model, meta)
    for settings, differences in starts:
        with start_steward(build, meta, tmp_path / "steward", settings) as steward:
            expected = run_tensorflow(meta, tmp_path / "tensorflow", settings)
            calls = steward.stdout.read().splitlines()
        assert steward.returncode == 0
        actual = result.observe(tmp_path / "steward", calls)

        for difference in differences:
            before = copy.deepcopy(expected)
            difference(expected)
            assert expected != before, f"{difference.__name__} no longer shows"
        assert actual.calls == expected.calls
        assert actual.events == expected.events
        assert actual.directory == expected.directory


@pytest.mark.parametrize("model", [models.regression, models.reference_variables])
def test_each_side_goes_on_from_the_others_meta_file_and_checkpoint(model, build, tmp_path):
    meta, shared = tmp_path / "model.meta", tmp_path / "shared"
    models.export(model, meta)
    alone = run_tensorflow(meta, tmp_path / "alone", {"api": TRAINING, "last_step": 6})

    run_tensorflow(meta, shared, {"api": TRAINING, "last_step": 2})
    settings = {"api": TRAINING, "last_step": 4}
    with start_steward(build, shared / "model.ckpt-2.meta", shared, settings) as steward:
        assert "hook after_create_session 2" in steward.stdout.read()
    both = run_tensorflow(shared / "model.ckpt-4.meta", shared, {"api": TRAINING, "last_step": 6})
    assert "hook after_create_session 4" in both.calls
    assert both.directory.checkpoints["model.ckpt-6"] == alone.directory.checkpoints["model.ckpt-6"]
