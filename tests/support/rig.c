#include "support/rig.h"

#include <inttypes.h>
#include <stdlib.h>

test_rig rig;

static struct owned {
    stw_hook *hooks[RIG_ROOM];
    probe probes[RIG_ROOM];
    size_t hook_count;
    STW_ARRAY(stw_tensor *) tensors;
    const char *notes;
    session_spy spy;
} owned;

static const char *joined(const char *all, const char *entry) {
    return text("%s%s%s", all, *all ? " " : "", entry);
}

int rig_set_up(void **state) {
    owned = (struct owned){.notes = ""};
    rig = (test_rig){.run = stw_run_create(),
                     .options = STW_MONITORED_OPTIONS_INIT,
                     .training = STW_TRAINING_OPTIONS_INIT,
                     .manager = STW_SESSION_MANAGER_INIT,
                     .scaffold = STW_SCAFFOLD_INIT,
                     .safety = STW_SAFETY_INIT};
    rig.options.hooks = rig.training.hooks = owned.hooks;
    rig.options.safety = rig.training.safety = &rig.safety;
    rig.manager.scaffold = rig.training.scaffold = &rig.scaffold;
    rig.options.manager = &rig.manager;
    return test_set_up(state);
}

int rig_tear_down(void **state) {
    stw_status_free(rig_finish(NULL));
    for (size_t i = 0; i < owned.hook_count; i++) stw_hook_destroy(owned.hooks[i]);
    for (size_t i = 0; i < owned.tensors.count; i++) stw_tensor_destroy(owned.tensors.items[i]);
    stw_run_destroy(rig.run);
    stw_engine_destroy(rig.engine);
    free(owned.tensors.items);
    return test_tear_down(state);
}

/* ---- The session ---- */

stw_hook **rig_hook(void) {
    assert_true(owned.hook_count < RIG_ROOM);
    rig.options.hook_count = rig.training.hook_count = owned.hook_count + 1;
    return &owned.hooks[owned.hook_count++];
}

void rig_save_every(int64_t steps) {
    stw_checkpoint_options options = STW_CHECKPOINT_OPTIONS_INIT;
    options.directory = rig.manager.checkpoint_dir = "run";
    options.every_steps = steps;
    assert_ok(stw_checkpoint_hook(&options, rig_hook()));
}

static stw_status *create_spied(void *spy, stw_engine *engine, stw_session **out) {
    STW_TRY(stw_session_create(engine, NULL, out));
    assert_ok(stw_session_run_op(*out, "init"));
    *out = spy_on(*out, spy);
    return NULL;
}

const session_spy *rig_spy(void) {
    rig.options.create_session = create_spied;
    rig.options.user = &owned.spy;
    return &owned.spy;
}

stw_status *rig_try_open(void) {
    return stw_monitored_session_create(rig.engine, &rig.options, &rig.session);
}

void rig_open(void) {
    assert_ok(rig_try_open());
}

void rig_open_training(void) {
    assert_ok(stw_training_session_create(rig.engine, &rig.training, &rig.session));
}

stw_status *rig_finish(stw_status *outcome) {
    stw_session *session = rig.session;
    rig.session = NULL;
    return stw_session_finish(session, outcome);
}

static double fetch(const char *name, const stw_tensor *x) {
    stw_run_clear(rig.run);
    if (x) stw_run_feed(rig.run, "x", x);
    stw_run_fetch(rig.run, name);
    assert_ok(stw_session_run(rig.session, rig.run));
    return stw_run_number(rig.run, name);
}

double rig_fetch(const char *name) {
    return fetch(name, NULL);
}

double rig_fetch_with(const char *name, float x) {
    return fetch(name, rig_scalar(x));
}

stw_status *rig_run_with(stw_session *session, const char *op, float x) {
    stw_run_clear(rig.run);
    stw_run_feed(rig.run, "x", rig_scalar(x));
    stw_run_target(rig.run, op);
    return stw_session_run(session, rig.run);
}

stw_status *rig_train(stw_step_fn *fn, void *user) {
    while (!stw_session_should_stop(rig.session)) STW_TRY(stw_session_step(rig.session, fn, user));
    return NULL;
}

const char *rig_inc(int times) {
    const char *all = "";
    for (int i = 0; i < times; i++) all = joined(all, text("%g", rig_fetch("inc")));
    return all;
}

int64_t rig_step(void) {
    int64_t step;
    assert_ok(stw_session_global_step(rig.session, &step));
    return step;
}

const stw_tensor *rig_scalar(float value) {
    stw_tensor *tensor;
    assert_ok(STW_RESERVE(&owned.tensors, 1));
    assert_ok(stw_tensor_create(STW_FLOAT32, 0, NULL, &tensor));
    *(float *)stw_tensor_mutable_data(tensor) = value;
    return owned.tensors.items[owned.tensors.count++] = tensor;
}

const char *rig_saved_steps(void) {
    stw_checkpoint_list *list;
    assert_ok(stw_checkpoint_list_read("run", &list));
    const char *all = "";
    const stw_checkpoint_info *checkpoint;
    for (size_t i = 0; (checkpoint = stw_checkpoint_list_at(list, i)); i++)
        all = text("%" PRId64 "%s%s", checkpoint->step, i ? " " : "", all);
    stw_checkpoint_list_destroy(list);
    return all;
}

void note(const char *entry) {
    owned.notes = joined(owned.notes, entry);
}

const char *take_notes(void) {
    const char *notes = owned.notes;
    owned.notes = "";
    return notes;
}

/* ---- Probes ---- */

static stw_status *visit(probe *self, probe_point point, stw_context *context) {
    static const char *const names[] = {"begin", "create", "before", "after",
                                        "step",  "rest",   "end",    "close"};
    int call = ++self->calls[point];
    if (self->name) note(text("%s.%s", self->name, names[point]));
    if (self->on[point]) STW_TRY(self->on[point](context));
    const struct probe_fault *fault = &self->fault;
    bool fails = point == fault->point && call >= fault->first_call && call <= fault->last_call;
    return fails ? stw_status_create(fault->code, "injected") : NULL;
}

#define DEFINE_VISIT(callback, point)                                                              \
    static stw_status *callback(void *user, stw_context *context) {                                \
        return visit(user, point, context);                                                        \
    }

DEFINE_VISIT(begin, AT_BEGIN)
DEFINE_VISIT(after_create_session, AT_CREATE)
DEFINE_VISIT(after_step, AT_AFTER_STEP)
DEFINE_VISIT(at_rest, AT_REST)
DEFINE_VISIT(end, AT_END)
DEFINE_VISIT(after_close, AT_CLOSE)

static stw_status *before_run(void *user, stw_context *context, stw_run *request) {
    probe *self = user;
    for (size_t i = 0; i < STW_COUNT(self->fetches); i++)
        if (self->fetches[i]) stw_run_fetch(request, self->fetches[i]);
    if (self->target) stw_run_target(request, self->target);
    if (self->feed) stw_run_feed(request, self->feed, rig_scalar(self->feed_value));
    if (self->options) stw_run_set_options(request, self->options);
    return visit(self, AT_BEFORE_RUN, context);
}

static stw_status *after_run(void *user, stw_context *context, const stw_run *request) {
    probe *self = user;
    self->results = "";
    const char *name;
    for (size_t i = 0; (name = stw_run_name(request, i)); i++)
        if (stw_run_result(request, name))
            self->results =
                joined(self->results, text("%s=%g", name, stw_run_number(request, name)));
    self->seen_options = *stw_context_run_options(context);
    return visit(self, AT_AFTER_RUN, context);
}

probe *rig_probe(probe settings) {
    static const stw_hook_vtable vtable = {
        .struct_size = sizeof vtable,
        .begin = begin,
        .after_create_session = after_create_session,
        .before_run = before_run,
        .after_run = after_run,
        .after_step = after_step,
        .at_rest = at_rest,
        .end = end,
        .after_close = after_close,
    };
    stw_hook **hook = rig_hook();
    probe *self = &owned.probes[hook - owned.hooks];
    *self = settings;
    assert_ok(stw_hook_create(&vtable, self, hook));
    return self;
}

probe *rig_failing(probe_point point, int first_call, int last_call, stw_code code) {
    return rig_probe((probe){.fault = {point, first_call, last_call, code}});
}

stw_status *probe_request_stop(stw_context *context) {
    stw_context_request_stop(context);
    return NULL;
}
