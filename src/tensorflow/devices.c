#include "tensorflow/devices.h"

#include <string.h>

#include "base/proto.h"

/* ---- Device names ----
 * A name is a sequence of parts such as "/job:ps", in any order. */

static size_t part_length(const char *part) {
    return 1 + strcspn(part + 1, "/");
}

/* If the part is a job, a replica or a task, returns its equivalent for a session in this process.
 * Otherwise returns NULL. */
static const char *local_counterpart(const char *part) {
    static const char *const local[] = {"/job:localhost", "/replica:0", "/task:0"};
    for (size_t i = 0; i < STW_COUNT(local); i++)
        if (strncmp(part, local[i], strcspn(local[i], ":") + 1) == 0) return local[i];
    return NULL;
}

static bool names_other_task(const char *device) {
    for (size_t length; *device; device += length) {
        length = part_length(device);
        const char *local = local_counterpart(device);
        if (local && (length != strlen(local) || strncmp(device, local, length) != 0)) return true;
    }
    return false;
}

bool stw_tf_drop_task(char *device) {
    bool has_changed = false;
    while (*device) {
        char *next = device + part_length(device);
        if (!local_counterpart(device)) {
            device = next;
            continue;
        }
        memmove(device, next, strlen(next) + 1);
        has_changed = true;
    }
    return has_changed;
}

/* ---- Functions ---- */

bool stw_tf_drop_function_tasks(Stw__GraphDef *graph) {
    bool has_changed = false;
    for (size_t i = 0; graph->library && i < graph->library->n_function; i++) {
        const Stw__FunctionDef *function = graph->library->function[i];
        for (size_t j = 0; j < function->n_node; j++)
            has_changed |= stw_tf_drop_task(function->node[j]->device);
    }
    return has_changed;
}

static void drop_colocation(Stw__NodeDef__Attr **attributes, size_t *count) {
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++) {
        if (attributes[i]->key && strcmp(attributes[i]->key, STW_TF_COLOCATION) == 0)
            stw_proto_free(attributes[i]);
        else
            attributes[kept++] = attributes[i];
    }
    *count = kept;
}

void stw_tf_drop_function_colocation(Stw__GraphDef *graph) {
    for (size_t i = 0; graph->library && i < graph->library->n_function; i++) {
        const Stw__FunctionDef *function = graph->library->function[i];
        for (size_t j = 0; j < function->n_node; j++)
            drop_colocation(function->node[j]->attr, &function->node[j]->n_attr);
        for (size_t j = 0; j < function->n_arg_attr; j++) {
            Stw__FunctionDef__Attrs *argument = function->arg_attr[j]->value;
            if (argument) drop_colocation(argument->attr, &argument->n_attr);
        }
    }
}

/* ---- Sessions ---- */

static stw_status *refuse_both(const char *device) {
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "the model names the device '%s', so it cannot have sessions both on "
                             "a server and in this process; open it once for each",
                             device);
}

static stw_status *move_here(stw_tf_model *model, TF_Operation *op) {
    if (model->was_on_server) return refuse_both(TF_OperationDevice(op));
    if (!model->dropped_task &&
        !(model->dropped_task = STW_TF_TEXT(&model->pool, "%s", TF_OperationDevice(op))))
        return stw_out_of_memory();
    char *device = STW_TF_TEXT(&model->pool, "%s", TF_OperationDevice(op));
    if (!device) return stw_out_of_memory();
    stw_tf_drop_task(device);
    TF_SetRequestedDevice(model->graph, op, device);
    return NULL;
}

static stw_status *localize(stw_tf_model *model, bool is_on_server) {
    if (is_on_server && model->dropped_task) return refuse_both(model->dropped_task);
    model->was_on_server |= is_on_server;
    size_t position = 0;
    for (TF_Operation *op; !is_on_server && (op = TF_GraphNextOperation(model->graph, &position));)
        if (names_other_task(TF_OperationDevice(op))) STW_TRY(move_here(model, op));
    return NULL;
}

stw_status *stw_tf_localize_devices(stw_tf_model *model, bool is_on_server) {
    pthread_mutex_lock(&model->mutex);
    stw_status *status = localize(model, is_on_server);
    pthread_mutex_unlock(&model->mutex);
    return status;
}
