#include "support/toy_engine.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <steward/bundle.h>
#include <steward/sys/engine.h>

#include "support/test.h"

enum { MAX_NODES = 32, MAX_VARIABLES = 3, QUEUE_CAPACITY = 2 };

/* ---- Models ---- */

typedef enum {
    SUM,      /* of its inputs and its value: also a constant, or a group of ops */
    VARIABLE, /* the init op sets it to its value */
    PLACEHOLDER,
    ECHO,    /* of a placeholder, in any shape */
    ADD_TO,  /* adds its second input to its first, a variable */
    UPDATE,  /* moves the weight and the step on */
    SUMMARY, /* of its input, tagged with that input's name */
    INIT,
    BLOCK,
    ENQUEUE,
    DEQUEUE,
    CLOSE,
} node_kind;

/* A node holds one number. As a vector it counts up from that, and as a string it is its name. */
typedef struct {
    stw_endpoint info;
    node_kind kind;
    const char *inputs[2];
    double value;
} node;

/* The variables come first, and every node after its inputs. */
typedef struct {
    const char *ready_op;
    bool has_graph;
    node nodes[MAX_NODES];
} model;

static const model trainer = {
    .ready_op = "w",
    .nodes =
        {
            {{"global_step", STW_INT64, 0, NULL}, .kind = VARIABLE},
            {{"w", STW_FLOAT64, 0, NULL}, VARIABLE, .value = 1},
            {{.name = "update"}, UPDATE, .inputs = {"w", "global_step"}},
            {{"loss", STW_FLOAT64, 0, NULL}, SUM, .inputs = {"w"}},
            {{.name = "train"}, SUM, .inputs = {"update", "loss"}},
            {{.name = "init"}, .kind = INIT},
            {{.name = "noop"}, .kind = SUM},
            {{.name = "block"}, .kind = BLOCK},
            {{.name = "enqueue"}, .kind = ENQUEUE},
            {{.name = "dequeue"}, .kind = DEQUEUE},
            {{.name = "close"}, .kind = CLOSE},
            {{.name = "cancel"}, .kind = CLOSE},
        },
};

static const model counter = {
    .ready_op = "total",
    .has_graph = true,
    .nodes =
        {
            {{"global_step", STW_INT64, 0, NULL}, .kind = VARIABLE},
            {{"total", STW_FLOAT32, 0, NULL}, .kind = VARIABLE},
            {{"evaluations", STW_FLOAT32, 0, NULL}, .kind = VARIABLE},
            {{"a", STW_FLOAT32, -1, NULL}, .kind = PLACEHOLDER},
            {{"b", STW_FLOAT32, -1, NULL}, .kind = PLACEHOLDER},
            {{"c", STW_FLOAT32, -1, NULL}, .kind = PLACEHOLDER},
            {{"x", STW_FLOAT32, -1, NULL}, .kind = PLACEHOLDER},
            {{"a_b", STW_FLOAT32, 0, NULL}, SUM, .inputs = {"a", "b"}},
            {{"a_b_c", STW_FLOAT32, 0, NULL}, SUM, .inputs = {"a_b", "c"}},
            {{"x_plus_1", STW_FLOAT32, 0, NULL}, SUM, .inputs = {"x"}, .value = 1},
            {{"echo", STW_FLOAT32, -1, NULL}, ECHO, .inputs = {"x"}},
            {{"zero", STW_FLOAT32, 0, NULL}, .value = 0},
            {{"one", STW_FLOAT32, 0, NULL}, .value = 1},
            {{"five", STW_FLOAT32, 0, NULL}, .value = 5},
            {{"ten", STW_FLOAT32, 0, NULL}, .value = 10},
            {{"nan", STW_FLOAT32, 0, NULL}, .value = NAN},
            {{"dozen", STW_INT64, 1, (const int64_t[]){12}}, .value = 0},
            {{"word", STW_STRING, 0, NULL}, .kind = SUM},
            {{"inc", STW_INT64, 0, NULL}, ADD_TO, .inputs = {"global_step", "one"}},
            {{"add", STW_FLOAT32, 0, NULL}, ADD_TO, .inputs = {"total", "x"}},
            {{"count", STW_FLOAT32, 0, NULL}, ADD_TO, .inputs = {"evaluations", "one"}},
            {{"one_summary", STW_STRING, 0, NULL}, SUMMARY, .inputs = {"one"}},
            {{"count_summary", STW_STRING, 0, NULL}, SUMMARY, .inputs = {"count"}},
            {{.name = "init"}, .kind = INIT},
            {{.name = "put"}, .kind = ENQUEUE},
            {{"take", STW_FLOAT32, 0, NULL}, DEQUEUE, .value = 5},
            {{.name = "close"}, .kind = CLOSE},
            {{.name = "cancel"}, .kind = CLOSE},
        },
};

static const model stepless = {.nodes = {{{"five", STW_FLOAT32, 0, NULL}, .value = 5}}};

/* A GraphDef, a MetaGraphDef around it, and a RunMetadata. */
#define GRAPH "\n\5\n\3toy"
#define META_GRAPH "\22\7" GRAPH
#define TRACE "\n\16\n\14\n\3cpu\22\5\n\3toy"

typedef struct {
    const stw_engine *owner;
    const model *model;
    stw_variable variables[MAX_VARIABLES];
    size_t variable_count;
    bool allows_snapshots;
    stw_status *(*intercept)(void *user, const char *name);
    void *user;
} toy;

/* The node's index, or -1. */
static int find(const toy *self, const char *name) {
    const node *nodes = self->model->nodes;
    for (int i = 0; name && i < MAX_NODES && nodes[i].info.name; i++) {
        size_t length = strlen(nodes[i].info.name);
        if (strncmp(name, nodes[i].info.name, length) != 0) continue;
        if (!name[length] || strcmp(name + length, ":0") == 0) return i;
    }
    return -1;
}

static stw_status *give_message(const char *message, void **out, size_t *out_size) {
    *out_size = strlen(message);
    *out = strdup(message);
    return *out ? NULL : stw_out_of_memory();
}

static double next_weight(double w, int64_t step) {
    return w * 0.999 + (double)(step % 7);
}

double toy_weight(int64_t steps) {
    double w = 1;
    for (int64_t step = 0; step < steps; step++) w = next_weight(w, step);
    return w;
}

/* ---- Computing, with the session's mutex held ---- */

typedef struct {
    const toy *engine;
    const node *nodes;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool is_initialised;
    bool is_closed;
    double variables[MAX_VARIABLES];
    int queued;
    bool is_queue_closed;
} toy_session;

/* What one run has so far, by the nodes' indexes. */
typedef struct {
    toy_session *session;
    const stw_tensor *feeds[MAX_NODES];
    bool is_computed[MAX_NODES];
    double values[MAX_NODES];
} toy_run;

static double *value_of(toy_run *run, int index) {
    bool is_variable = run->session->nodes[index].kind == VARIABLE;
    return is_variable ? &run->session->variables[index] : &run->values[index];
}

static bool is_blocked(const toy_session *self, node_kind op) {
    if (self->is_closed || op == BLOCK) return !self->is_closed;
    if (self->is_queue_closed) return false;
    return (op == ENQUEUE && self->queued == QUEUE_CAPACITY) || (op == DEQUEUE && !self->queued);
}

static stw_status *wait_to_execute(toy_session *self, node_kind op) {
    while (is_blocked(self, op)) pthread_cond_wait(&self->changed, &self->mutex);
    pthread_cond_broadcast(&self->changed);
    if (self->is_closed || (op == ENQUEUE && self->is_queue_closed))
        return stw_status_create(STW_CANCELLED, "closed");
    if (op == DEQUEUE && !self->queued) return stw_status_create(STW_OUT_OF_RANGE, "is closed");
    if (op == VARIABLE && !self->is_initialised)
        return stw_status_create(STW_FAILED_PRECONDITION, "uninitialized");
    return NULL;
}

static void initialise(toy_session *self) {
    for (size_t i = 0; i < self->engine->variable_count; i++)
        self->variables[i] = self->nodes[i].value;
    self->is_initialised = true;
}

static stw_status *execute(toy_run *run, int index) {
    toy_session *session = run->session;
    const node *op = &session->nodes[index];
    STW_TRY(wait_to_execute(session, op->kind));
    double absent = 0, *inputs[2];
    for (int i = 0; i < 2; i++)
        inputs[i] = op->inputs[i] ? value_of(run, find(session->engine, op->inputs[i])) : &absent;

    run->values[index] = *inputs[0] + *inputs[1] + op->value;
    run->is_computed[index] = true;
    if (op->kind == ADD_TO) *inputs[0] = run->values[index];
    if (op->kind == UPDATE) *inputs[0] = next_weight(*inputs[0], (int64_t)(*inputs[1])++);
    if (op->kind == INIT) initialise(session);
    session->queued += (op->kind == ENQUEUE) - (op->kind == DEQUEUE);
    session->is_queue_closed |= op->kind == CLOSE;
    return NULL;
}

/* Marks a node and all that it depends on. Returns a placeholder among them that is not fed. */
static const char *mark_needed(const toy_run *run, int index, bool is_needed[MAX_NODES]) {
    const char *unfed = NULL;
    is_needed[index] = true;
    for (int i = index; i >= 0; i--) {
        const node *op = &run->session->nodes[i];
        if (!is_needed[i]) continue;
        if (op->kind == PLACEHOLDER && !run->feeds[i]) unfed = op->info.name;
        for (int j = 0; j < 2 && op->inputs[j]; j++)
            is_needed[find(run->session->engine, op->inputs[j])] = true;
    }
    return unfed;
}

static stw_status *compute(toy_run *run, int index) {
    bool is_needed[MAX_NODES] = {false};
    const char *unfed = mark_needed(run, index, is_needed);
    if (unfed) return stw_status_format(STW_INVALID_ARGUMENT, "'%s' must be fed", unfed);
    for (int i = 0; i <= index; i++)
        if (is_needed[i] && !run->is_computed[i]) STW_TRY(execute(run, i));
    return NULL;
}

/* A Summary message of one value, with a tag and a simple_value. */
static stw_status *set_summary(stw_tensor *tensor, const char *tag, float value) {
    uint8_t length = (uint8_t)strlen(tag);
    uint8_t bytes[32] = {0x0a, (uint8_t)(length + 7), 0x0a, length};
    memcpy(&bytes[4], tag, length + 1u);
    bytes[4 + length] = 0x15;
    memcpy(&bytes[5 + length], &value, sizeof value);
    return stw_tensor_set_string(tensor, 0, bytes, 9u + length);
}

static void count_up_from(double first, stw_tensor *tensor) {
    stw_dtype dtype = stw_tensor_dtype(tensor);
    void *data = stw_tensor_mutable_data(tensor);
    for (size_t i = 0; i < stw_tensor_count(tensor); i++) {
        double value = first + (double)i;
        if (dtype == STW_INT64) ((int64_t *)data)[i] = (int64_t)value;
        if (dtype == STW_FLOAT32) ((float *)data)[i] = (float)value;
        if (dtype == STW_FLOAT64) ((double *)data)[i] = value;
    }
}

static stw_status *give_result(toy_run *run, int index, stw_tensor **out) {
    const node *op = &run->session->nodes[index];
    int source = op->kind == ECHO ? find(run->session->engine, op->inputs[0]) : index;
    if (run->feeds[source]) return stw_tensor_clone(run->feeds[source], out);

    STW_TRY(stw_tensor_create(op->info.dtype, op->info.rank, op->info.dims, out));
    if (op->kind == SUMMARY) return set_summary(*out, op->inputs[0], (float)run->values[index]);
    if (op->info.dtype == STW_STRING)
        return stw_tensor_set_string(*out, 0, op->info.name, strlen(op->info.name));
    count_up_from(*value_of(run, index), *out);
    return NULL;
}

static stw_status *perform(toy_run *run, int index, stw_binding *binding) {
    if (binding->role > STW_ROLE_ASSIGN) {
        STW_TRY(compute(run, index));
        return binding->role == STW_ROLE_TARGET ? NULL : give_result(run, index, &binding->output);
    }
    *value_of(run, index) = stw_tensor_number(binding->input, 0);
    run->is_computed[index] = true;
    if (binding->role == STW_ROLE_FEED) run->feeds[index] = binding->input;
    run->session->is_initialised |= binding->role == STW_ROLE_ASSIGN;
    return NULL;
}

/* ---- Sessions ---- */

static stw_status *run_binding(toy_run *run, stw_binding *binding) {
    toy_session *session = run->session;
    int index = (int)((const node *)binding->endpoint - session->nodes);
    if (binding->role == STW_ROLE_FETCH_IF_COMPUTED && !run->is_computed[index]) return NULL;
    if (binding->role == STW_ROLE_FETCH_IF_FED && mark_needed(run, index, (bool[MAX_NODES]){false}))
        return NULL;
    if (session->engine->intercept && binding->role != STW_ROLE_FEED)
        STW_TRY(session->engine->intercept(session->engine->user, binding->endpoint->name));
    pthread_mutex_lock(&session->mutex);
    stw_status *status = perform(run, index, binding);
    pthread_mutex_unlock(&session->mutex);
    return status;
}

static stw_status *run_call(void *session, stw_call *call) {
    static const stw_role order[] = {STW_ROLE_FEED,         STW_ROLE_ASSIGN,
                                     STW_ROLE_TARGET,       STW_ROLE_FETCH,
                                     STW_ROLE_FETCH_IF_FED, STW_ROLE_FETCH_IF_COMPUTED,
                                     STW_ROLE_FETCH_LAST};
    toy_run run = {.session = session};
    for (size_t turn = 0; turn < STW_COUNT(order); turn++)
        for (size_t i = 0; i < call->count; i++)
            if (call->bindings[i].role == order[turn])
                STW_TRY(run_binding(&run, &call->bindings[i]));
    if (!call->options || call->options->trace_level == STW_TRACE_NONE) return NULL;
    return give_message(TRACE, &call->metadata, &call->metadata_size);
}

static stw_status *close_session(void *session) {
    toy_session *self = session;
    pthread_mutex_lock(&self->mutex);
    self->is_closed = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->mutex);
    return NULL;
}

static stw_status *create_session(void *self, stw_engine *engine, const stw_session_config *config,
                                  stw_session **out) {
    static const stw_raw_session_vtable vtable = {sizeof vtable, free, run_call, close_session};
    toy_session *session = malloc(sizeof *session);
    if (!session) return stw_out_of_memory();
    *session = (toy_session){.engine = self,
                             .nodes = ((toy *)self)->model->nodes,
                             .mutex = PTHREAD_MUTEX_INITIALIZER,
                             .changed = PTHREAD_COND_INITIALIZER};
    return stw_raw_session_create(engine, config->target, &vtable, session, out);
}

/* ---- The store, which is always of all the variables ---- */

typedef struct {
    const toy *engine;
    stw_tensor *snapshot[MAX_VARIABLES];
} toy_store;

static void destroy_values(stw_tensor *values[MAX_VARIABLES]) {
    for (size_t i = 0; i < MAX_VARIABLES; i++) {
        stw_tensor_destroy(values[i]);
        values[i] = NULL;
    }
}

static void destroy_store(void *store) {
    destroy_values(((toy_store *)store)->snapshot);
    free(store);
}

static const stw_tensor_info *entry(void *store, size_t index) {
    const toy *engine = ((toy_store *)store)->engine;
    return index < engine->variable_count ? &engine->variables[index].info : NULL;
}

/* A run for each variable, so that a save beside a step would mix two steps. */
static stw_status *fetch_values(void *store, stw_session *session, stw_tensor **out) {
    const stw_tensor_info *info;
    for (size_t i = 0; (info = entry(store, i)); i++)
        STW_TRY(stw_session_fetch(session, info->name, &out[i]));
    return NULL;
}

static stw_status *save(void *store, stw_session *session, const char *prefix) {
    stw_bundle_writer *writer;
    STW_TRY(stw_bundle_writer_create(prefix, &writer));
    stw_tensor *values[MAX_VARIABLES] = {NULL};
    stw_status *status = fetch_values(store, session, values);
    const stw_tensor_info *info;
    for (size_t i = 0; !status && (info = entry(store, i)); i++)
        status = stw_bundle_writer_add(writer, info->name, values[i]);
    destroy_values(values);
    return stw_bundle_writer_finish(writer, status);
}

static stw_status *restore(void *store, stw_session *session, const char *prefix) {
    stw_bundle *bundle;
    STW_TRY(stw_bundle_open(prefix, &bundle));
    stw_tensor *values[MAX_VARIABLES] = {NULL};
    stw_run *assign = stw_run_create();
    stw_status *status = NULL;
    const stw_tensor_info *info;
    for (size_t i = 0; !status && (info = entry(store, i)); i++) {
        status = stw_bundle_read(bundle, info->name, &values[i]);
        stw_run_assign(assign, info->name, values[i]);
    }
    if (!status) status = stw_session_run(session, assign);
    stw_run_destroy(assign);
    destroy_values(values);
    stw_bundle_close(bundle);
    return status;
}

/* Frees the one before, so that a sanitizer reports a thread that is still writing that. */
static stw_status *snapshot(void *store, stw_session *session, size_t limit,
                            const stw_tensor *const **out) {
    toy_store *self = store;
    size_t size = 0;
    const stw_tensor_info *info;
    for (size_t i = 0; (info = entry(store, i)); i++) size += stw_dtype_size(info->dtype);
    if (!self->engine->allows_snapshots || size > limit) return NULL;
    destroy_values(self->snapshot);
    STW_TRY(fetch_values(store, session, self->snapshot));
    *out = (const stw_tensor *const *)self->snapshot;
    return NULL;
}

static stw_status *meta_graph(void *store, void **out, size_t *out_size) {
    bool has_graph = ((toy_store *)store)->engine->model->has_graph;
    return give_message(has_graph ? META_GRAPH : "", out, out_size);
}

static stw_status *create_store(void *self, const stw_store_options *options,
                                const stw_store_vtable **out_vtable, void **out_self) {
    (void)options;
    static const stw_store_vtable vtable = {
        .struct_size = sizeof vtable,
        .destroy = destroy_store,
        .entry = entry,
        .save = save,
        .restore = restore,
        .snapshot = snapshot,
        .meta_graph = meta_graph,
    };
    toy_store *store = malloc(sizeof *store);
    if (!store) return stw_out_of_memory();
    *store = (toy_store){.engine = self};
    *out_vtable = &vtable;
    *out_self = store;
    return NULL;
}

/* ---- The engine ---- */

static bool can_play(const node *op, stw_role role) {
    if (role == STW_ROLE_FEED) return op->kind == PLACEHOLDER;
    if (role == STW_ROLE_ASSIGN || role == STW_ROLE_FETCH_LAST) return op->kind == VARIABLE;
    return role == STW_ROLE_TARGET || op->info.dtype != STW_NO_DTYPE;
}

static stw_status *resolve(void *self, const char *name, stw_role role, const stw_endpoint **out) {
    const node *nodes = ((toy *)self)->model->nodes;
    int index = find(self, name);
    if (index < 0 || !can_play(&nodes[index], role))
        return stw_status_format(STW_NOT_FOUND, "the toy has no '%s'", name);
    *out = &nodes[index].info;
    return NULL;
}

static const stw_variable *variable(void *engine, size_t index) {
    const toy *self = engine;
    return index < self->variable_count ? &self->variables[index] : NULL;
}

static stw_status *default_op(void *engine, stw_default_op op, const char *subject,
                              const char **out_name) {
    (void)subject;
    const toy *self = engine;
    if (stw_engine_collection(self->owner, STW_SUMMARIES, 1))
        return stw_status_create(STW_UNIMPLEMENTED, "the toy cannot merge summaries");
    const char *const names[] = {
        [STW_OP_INIT] = "init",
        [STW_OP_READY] = self->model->ready_op,
        [STW_OP_SUMMARY] = stw_engine_collection(self->owner, STW_SUMMARIES, 0),
        [STW_OP_CLOSE_QUEUE] = "close",
        [STW_OP_CANCEL_QUEUE] = "cancel",
    };
    *out_name = find(self, names[op]) >= 0 ? names[op] : NULL;
    return NULL;
}

static stw_status *graph(void *self, void **out, size_t *out_size) {
    (void)self;
    return give_message(GRAPH, out, out_size);
}

static bool feeds_queue(void *self, const stw_endpoint *op) {
    (void)self;
    return ((const node *)op)->kind == ENQUEUE;
}

#define METHODS                                                                                    \
    .struct_size = sizeof(stw_engine_vtable), .destroy = free, .resolve = resolve,                 \
    .variable = variable, .create_session = create_session, .create_store = create_store,          \
    .default_op = default_op, .feeds_queue = feeds_queue

static const stw_engine_vtable without_graph = {METHODS};
static const stw_engine_vtable with_graph = {METHODS, .graph = graph};

static toy *toy_of(const stw_engine *engine) {
    toy *self = stw_engine_self(engine, &with_graph);
    return self ? self : stw_engine_self(engine, &without_graph);
}

static stw_engine *engine_of(const model *wanted) {
    toy *self = malloc(sizeof *self);
    assert_non_null(self);
    *self = (toy){.model = wanted};
    for (const node *op = wanted->nodes; op->kind == VARIABLE; op++)
        self->variables[self->variable_count++] = (stw_variable){op->info, op->info.name, "/cpu:0"};
    stw_engine *engine;
    assert_ok(stw_engine_create(wanted->has_graph ? &with_graph : &without_graph, self, &engine));
    self->owner = engine;
    return engine;
}

stw_engine *toy_engine(void) {
    return engine_of(&trainer);
}

stw_engine *toy_counter(void) {
    return engine_of(&counter);
}

stw_engine *toy_stepless(void) {
    return engine_of(&stepless);
}

void toy_engine_intercept(stw_engine *engine, stw_status *(*fn)(void *user, const char *name),
                          void *user) {
    toy *self = toy_of(engine);
    self->intercept = fn;
    self->user = user;
}

void toy_engine_allow_snapshots(stw_engine *engine) {
    toy_of(engine)->allows_snapshots = true;
}

double toy_fetch(stw_session *session, const char *name) {
    stw_tensor *tensor;
    assert_ok(stw_session_fetch(stw_session_raw(session), name, &tensor));
    double value = stw_tensor_number(tensor, 0);
    stw_tensor_destroy(tensor);
    return value;
}
