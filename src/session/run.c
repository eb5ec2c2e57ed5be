#include "session/run.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "base/tensor.h"
#include "session/engine.h"

STW_DEFINE_INIT(stw_run_options, STW_RUN_OPTIONS_INIT)

stw_run *stw_run_create(void) {
    return calloc(1, sizeof(stw_run));
}

void stw_call_drop_results(stw_call *call) {
    for (size_t i = 0; i < call->count; i++) {
        stw_tensor_destroy(call->bindings[i].output);
        call->bindings[i].output = NULL;
    }
    free(call->metadata);
    call->metadata = NULL;
    call->metadata_size = 0;
}

void stw_run_clear(stw_run *run) {
    if (!run) return;
    stw_call_drop_results(&run->call);
    run->call = (stw_call){.bindings = run->call.bindings};
    stw_status_free(run->error);
    run->error = NULL;
}

void stw_run_destroy(stw_run *run) {
    if (!run) return;
    stw_run_clear(run);
    for (size_t i = 0; i < run->capacity; i++) free(run->names[i]);
    free(run->names);
    free(run->call.bindings);
    free(run);
}

/* ---- Building ---- */

static bool takes_input(stw_role role) {
    return role == STW_ROLE_FEED || role == STW_ROLE_ASSIGN;
}

static bool is_entry(const stw_run *run, size_t index, stw_role role, const char *name) {
    return run->names[index] && run->call.bindings[index].role == role &&
           strcmp(run->names[index], name) == 0;
}

static stw_status *append(stw_run *run, stw_role role, const char *name) {
    stw_call *call = &run->call;
    size_t capacity = run->capacity;
    STW_TRY(stw_reserve(&call->bindings, &capacity, call->count, 1, sizeof *call->bindings));
    STW_TRY(stw_reserve(&run->names, &run->capacity, call->count, 1, sizeof *run->names));
    if (!is_entry(run, call->count, role, name)) {
        free(run->names[call->count]);
        call->bindings[call->count] = (stw_binding){.role = role};
        STW_TRY(stw_copy_text(name, &run->names[call->count]));
    }
    call->count++;
    return NULL;
}

static stw_status *bind(stw_run *run, stw_role role, const char *name, const stw_tensor *input) {
    if (!name) return stw_status_format(STW_INVALID_ARGUMENT, "a run was given a NULL name");
    if (takes_input(role) && !input)
        return stw_status_format(STW_INVALID_ARGUMENT, "the value given for '%s' is NULL", name);

    size_t index = 0;
    while (index < run->call.count && !is_entry(run, index, role, name)) index++;
    if (index == run->call.count) STW_TRY(append(run, role, name));
    run->call.bindings[index].input = input;
    return NULL;
}

static void add(stw_run *run, stw_role role, const char *name, const stw_tensor *input) {
    if (run && !run->error) run->error = bind(run, role, name, input);
}

void stw_run_feed(stw_run *run, const char *name, const stw_tensor *value) {
    add(run, STW_ROLE_FEED, name, value);
}

void stw_run_assign(stw_run *run, const char *variable, const stw_tensor *value) {
    add(run, STW_ROLE_ASSIGN, variable, value);
}

void stw_run_target(stw_run *run, const char *name) {
    add(run, STW_ROLE_TARGET, name, NULL);
}

void stw_run_fetch(stw_run *run, const char *name) {
    add(run, STW_ROLE_FETCH, name, NULL);
}

void stw_run_fetch_last(stw_run *run, const char *variable) {
    add(run, STW_ROLE_FETCH_LAST, variable, NULL);
}

void stw_run_fetch_if_fed(stw_run *run, const char *name) {
    add(run, STW_ROLE_FETCH_IF_FED, name, NULL);
}

void stw_run_fetch_if_computed(stw_run *run, const char *name) {
    add(run, STW_ROLE_FETCH_IF_COMPUTED, name, NULL);
}

void stw_run_set_options(stw_run *run, const stw_run_options *options) {
    if (!run || run->error) return;
    run->options = (stw_run_options)STW_RUN_OPTIONS_INIT;
    run->error = STW_READ_OPTIONS(&run->options, options);
    run->call.options = options ? &run->options : NULL;
}

/* ---- Preparing ---- */

static stw_status *check_input(const char *name, const stw_binding *binding) {
    const stw_endpoint *wanted = binding->endpoint;
    stw_tensor_info given = stw_tensor_get_info(binding->input);
    if (given.dtype == wanted->dtype && stw_shape_fits(wanted, &given)) return NULL;
    stw_description wanted_text;
    stw_description given_text;
    return stw_status_format(STW_INVALID_ARGUMENT, "'%s' takes %s, but was given %s", name,
                             stw_tensor_info_describe(wanted, wanted_text, sizeof wanted_text),
                             stw_tensor_info_describe(&given, given_text, sizeof given_text));
}

stw_status *stw_run_prepare(stw_run *run, const stw_engine *engine) {
    if (!run) return stw_out_of_memory();
    stw_call_drop_results(&run->call);
    run->call.rewound = false;
    if (run->error) return stw_status_clone(run->error);

    if (run->engine_serial != engine->serial) {
        for (size_t i = 0; i < run->capacity; i++) run->call.bindings[i].endpoint = NULL;
        run->engine_serial = engine->serial;
    }
    for (size_t i = 0; i < run->call.count; i++) {
        stw_binding *binding = &run->call.bindings[i];
        if (!binding->endpoint)
            STW_TRY(stw_engine_resolve(engine, run->names[i], binding->role, &binding->endpoint));
        if (takes_input(binding->role)) STW_TRY(check_input(run->names[i], binding));
    }
    return NULL;
}

/* ---- Results ---- */

const stw_tensor *stw_run_result(const stw_run *run, const char *name) {
    for (size_t i = 0; run && name && i < run->call.count; i++)
        if (run->call.bindings[i].output && strcmp(run->names[i], name) == 0)
            return run->call.bindings[i].output;
    return NULL;
}

double stw_run_number(const stw_run *run, const char *name) {
    const stw_tensor *result = stw_run_result(run, name);
    return result ? stw_tensor_number(result, 0) : NAN;
}

const void *stw_run_metadata(const stw_run *run, size_t *out_size) {
    *out_size = run ? run->call.metadata_size : 0;
    return run ? run->call.metadata : NULL;
}

const char *stw_run_name(const stw_run *run, size_t index) {
    return run && index < run->call.count ? run->names[index] : NULL;
}

bool stw_run_rewound(const stw_run *run) {
    return run && run->call.rewound;
}
