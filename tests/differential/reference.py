"""TensorFlow's side of the differential test. programs/training_setup_tf.c is its twin in C.

Settings, all of them numbers and all optional:

    api                   which of the four below
    runs                   leave the loop after so many
    last_step, num_steps   for a stop-at-step hook
    save_steps             outside a training session, for a checkpoint hook with a listener
    listener_stops_at      the step at which that listener asks for a stop
    summary_steps, rate_steps, keep, no_graph, worker, chief_only    for a training session
    log_runs, profile_steps, final_ops                               for those hooks
    fail_at, fail_with     the last hook's before_run fails once, in this run and with this code
"""

import itertools
import time
from unittest import mock

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import errors_impl
from tensorflow.python.training import basic_session_run_hooks

v1 = tf.compat.v1
TRAINING, MONITORED, SINGULAR, SUPERVISOR = range(4)


def global_step(session):
    step = v1.train.get_global_step()
    return -1 if step is None else session.run(step)


class TracingHook(v1.train.SessionRunHook):
    def __init__(self, name, calls):
        self.say = lambda what: calls.append(f"{name} {what}")

    def begin(self):
        self.say("begin")

    def after_create_session(self, session, coord):
        self.say(f"after_create_session {global_step(session)}")

    def before_run(self, run_context):
        self.say("before_run")
        return v1.train.SessionRunArgs("cost:0")

    def after_run(self, run_context, values):
        self.say(f"after_run {global_step(run_context.session)} cost={values.results:.9g}")

    def end(self, session):
        self.say("end")


class TracingListener(v1.train.CheckpointSaverListener):
    def __init__(self, calls, stop_step):
        self.say = lambda what: calls.append(f"listener {what}")
        self.stop_step = stop_step

    def begin(self):
        self.say("begin")

    def before_save(self, session, step):
        self.say(f"before_save {step}")

    def after_save(self, session, step):
        self.say(f"after_save {step}")
        return step == self.stop_step

    def end(self, session, step):
        self.say(f"end {step}")


class Program:
    """Trains once. Afterwards, `calls` has the lines that the C program prints."""

    def __init__(self, logdir, settings):
        self.logdir = str(logdir)
        self.get = settings.get
        self.calls = []
        self.last_values = None  # of a Supervisor's variables, which it does not save
        self.final_ops = v1.train.FinalOpsHook("state:0")
        self.attempts = itertools.count(1)

    def fail_once(self):
        if next(self.attempts) == self.get("fail_at"):
            error = errors_impl.exception_type_from_error_code(self.get("fail_with"))
            raise error(None, None, "injected")

    def log(self, message, *arguments, **_):
        line = str(message) % arguments if arguments else str(message)
        if line.startswith("cost = "):
            self.calls.append(f"log {line}")

    def hooks(self):
        get, train = self.get, v1.train
        if get("api") != TRAINING:
            listeners = [TracingListener(self.calls, get("listener_stops_at"))]
            yield train.CheckpointSaverHook(
                self.logdir, save_steps=get("save_steps"), listeners=listeners
            )
        if get("last_step") or get("num_steps"):
            yield train.StopAtStepHook(get("num_steps"), get("last_step"))
        if get("log_runs"):
            yield train.LoggingTensorHook(["cost"], every_n_iter=get("log_runs"), at_end=True)
        if get("profile_steps"):
            yield train.ProfilerHook(get("profile_steps"), output_dir=self.logdir)
        if get("final_ops"):
            yield self.final_ops
        yield TracingHook("hook", self.calls)
        if get("fail_at"):
            yield train.FeedFnHook(self.fail_once)

    def open_session(self):
        get, hooks = self.get, list(self.hooks())
        if get("api") == SINGULAR:
            return v1.train.SingularMonitoredSession(hooks, checkpoint_dir=self.logdir)
        if get("api") == MONITORED:
            creator = v1.train.ChiefSessionCreator(checkpoint_dir=self.logdir)
            return v1.train.MonitoredSession(creator, hooks)
        saver = None if get("keep") is None else v1.train.Saver(max_to_keep=get("keep"))
        return v1.train.MonitoredTrainingSession(
            is_chief=not get("worker"),
            checkpoint_dir=self.logdir,
            scaffold=v1.train.Scaffold(saver=saver),
            hooks=hooks,
            chief_only_hooks=[TracingHook("chief", self.calls)] if get("chief_only") else [],
            save_checkpoint_steps=get("save_steps"),
            save_checkpoint_secs=600 if get("save_steps") is None else None,
            save_summaries_steps=get("summary_steps", 100),
            log_step_count_steps=get("rate_steps", 100),
            save_graph_def=not get("no_graph"),
        )

    def runs(self):
        return itertools.islice(itertools.count(), self.get("runs"))

    def run_monitored(self):
        with self.open_session() as session:
            for _ in self.runs():
                if session.should_stop():
                    break
                session.run("train")

    def run_supervisor(self):
        supervisor = v1.train.Supervisor(logdir=self.logdir, save_summaries_secs=0)
        writer = supervisor.summary_writer
        with (
            mock.patch.object(writer, "add_session_log", wraps=writer.add_session_log) as logged,
            supervisor.managed_session() as session,
        ):
            # The saver's thread would race with the first step. It logs once it has saved.
            while logged.call_count < 2 and not supervisor.should_stop():
                time.sleep(0.001)
            for _ in self.runs():
                supervisor.summary_computed(session, session.run(["train", "summary:0"])[1])
                self.last_values = session.run({v.op.name: v for v in v1.global_variables()})

    def run(self, model):
        outcome = tf.errors.OK
        with (
            tf.Graph().as_default(),
            mock.patch.object(context, "default_execution_mode", context.GRAPH_MODE),  # for threads
            mock.patch.object(basic_session_run_hooks.logging, "info", self.log),
        ):
            v1.train.import_meta_graph(str(model))
            try:
                self.run_supervisor() if self.get("api") == SUPERVISOR else self.run_monitored()
            except tf.errors.OpError as error:
                outcome = error.error_code
        v1.summary.FileWriterCache.clear()  # as the end of a process would
        if self.get("final_ops"):
            self.calls.append(f"final {self.final_ops.final_ops_values:.9g}")
        self.calls.append(f"outcome {outcome}")
