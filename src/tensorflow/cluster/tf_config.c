#include "tensorflow/cluster/tf_config.h"

#include <jansson.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define INVALID(...) stw_status_format(STW_INVALID_ARGUMENT, __VA_ARGS__)

enum { MOST_TASKS = 4096 };

/* NULL for a member that is missing or null. */
static json_t *member_of(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

/* ---- Indices ----
 * TensorFlow passes them through Python's int(), so 1, 1.0 and " 1" are the same. */

static bool number_to_index(double number, int *out) {
    if (number != trunc(number) || fabs(number) > INT_MAX) return false;
    *out = (int)number;
    return true;
}

static bool text_to_index(const char *text, int *out) {
    char *end;
    long long number = strtoll(text, &end, 10);
    return end != text && !end[strspn(end, " \t\r\n")] && number_to_index((double)number, out);
}

static bool to_index(const json_t *value, int *out) {
    if (json_is_string(value)) return text_to_index(json_string_value(value), out);
    return json_is_number(value) && number_to_index(json_number_value(value), out);
}

/* ---- Jobs ---- */

static stw_tf_job *job_named(stw_tf_config *config, const char *name) {
    stw_tf_job *jobs[] = {&config->chief, &config->master, &config->worker, &config->ps,
                          &config->evaluator};
    for (size_t i = 0; i < STW_COUNT(jobs); i++)
        if (strcmp(name, jobs[i]->name) == 0) return jobs[i];
    return NULL;
}

static stw_status *read_address(stw_tf_job *job, size_t index, const json_t *address,
                                stw_tf_pool *pool) {
    if (!json_is_string(address))
        return INVALID("the address of %s:%zu is not a string such as \"host:port\"", job->name,
                       index);
    if (job->addresses[index]) return INVALID("it lists %s:%zu twice", job->name, index);
    job->addresses[index] = STW_TF_TEXT(pool, "%s", json_string_value(address));
    return job->addresses[index] ? NULL : stw_out_of_memory();
}

/* Reads a job given as {"index": "address"}. TensorFlow lets a task's TF_CONFIG omit the tasks that
 * it never talks to. Steward refuses such a gap, which hides how many tasks divide the data. */
static stw_status *read_indexed(stw_tf_job *job, json_t *addresses, stw_tf_pool *pool) {
    const char *key;
    json_t *address;
    json_object_foreach(addresses, key, address) {
        int index;
        if (!text_to_index(key, &index) || index < 0)
            return INVALID("job '%s' has the key '%s', which is not a task's index", job->name,
                           key);
        if ((size_t)index < job->count) STW_TRY(read_address(job, (size_t)index, address, pool));
    }
    for (size_t i = 0; i < job->count; i++)
        if (!job->addresses[i])
            return INVALID("it leaves out %s:%zu. Each task must know all the others, to divide "
                           "the data and the variables; list them all, with indices from 0",
                           job->name, i);
    return NULL;
}

static stw_status *read_job(stw_tf_config *config, const char *name, json_t *addresses,
                            stw_tf_pool *pool) {
    stw_tf_job *job = job_named(config, name);
    if (!job)
        return INVALID("there is no job '%s'; the jobs are chief (or master), worker, ps and "
                       "evaluator",
                       name);
    bool is_indexed = json_is_object(addresses);
    if (!is_indexed && !json_is_array(addresses))
        return INVALID("job '%s' is not a list of addresses, or an object of them by index", name);
    job->count = is_indexed ? json_object_size(addresses) : json_array_size(addresses);
    config->task_count += job->count;
    if (config->task_count > MOST_TASKS) return INVALID("it lists more than %d tasks", MOST_TASKS);
    if (!(job->addresses = STW_TF_NEW(pool, const char *, job->count))) return stw_out_of_memory();
    if (is_indexed) return read_indexed(job, addresses, pool);
    for (size_t i = 0; i < job->count; i++)
        STW_TRY(read_address(job, i, json_array_get(addresses, i), pool));
    return NULL;
}

/* ---- The top level ---- */

static stw_status *read_task(stw_tf_config *config, const json_t *task, stw_tf_pool *pool) {
    const json_t *type = member_of(task, "type"), *index = member_of(task, "index");
    if (!json_is_object(task) || (type && !json_is_string(type)))
        return INVALID("its 'task' is not an object with a 'type', as in " STW_TF_CONFIG_EXAMPLE);
    if (index && !to_index(index, &config->index))
        return INVALID("its task's 'index' is not a whole number, such as 1 or \"1\"");
    if (!type) return NULL;
    config->type = STW_TF_TEXT(pool, "%s", json_string_value(type));
    return config->type ? NULL : stw_out_of_memory();
}

/* Detects jobs listed at the top level by mistake. If that counted as having no cluster, every task
 * would train alone. */
static bool has_jobs_outside_cluster(stw_tf_config *config, json_t *root) {
    const char *key;
    json_t *value;
    json_object_foreach(root, key, value) {
        if (job_named(config, key) && (json_is_array(value) || json_is_object(value))) return true;
    }
    return false;
}

static stw_status *read_root(stw_tf_config *config, json_t *root, stw_tf_pool *pool) {
    json_t *jobs = member_of(root, "cluster"), *task = member_of(root, "task"), *addresses;
    if (!json_is_object(root) ||
        (jobs ? !json_is_object(jobs) : has_jobs_outside_cluster(config, root)))
        return INVALID("it needs an object called 'cluster', as in " STW_TF_CONFIG_EXAMPLE);
    const char *name;
    json_object_foreach(jobs, name, addresses) {
        STW_TRY(read_job(config, name, addresses, pool));
    }
    return task ? read_task(config, task, pool) : NULL;
}

stw_status *stw_tf_config_parse(const char *text, stw_tf_pool *pool, stw_tf_config *out) {
    *out = (stw_tf_config){.chief.name = "chief",
                           .master.name = "master",
                           .worker.name = "worker",
                           .ps.name = "ps",
                           .evaluator.name = "evaluator"};
    json_error_t error;
    json_t *root = json_loads(text, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
    if (!root) return INVALID("it is not JSON: %s, at character %d", error.text, error.position);
    stw_status *status = read_root(out, root, pool);
    json_decref(root);
    return status;
}
