#include "cli/trajectory.h"

#include <stdlib.h>
#include <string.h>

#include <steward/run_directory.h>

#include "checkpoint/difference.h"
#include "cli/memory.h"

typedef struct {
    bool is_there;
    int64_t bits; /* of a value, or a tensor's checksum */
} sample;

typedef struct stw_series {
    const char *name;
    bool is_value;
    bool is_left_out;
    sample current;
    STW_ARRAY(sample) recorded;
} series;

void stw_trajectory_free(stw_trajectory *self) {
    for (size_t i = 0; i < self->series.count; i++) free(self->series.items[i]->recorded.items);
    free((void *)self->series.items);
    stw_map_free(&self->tensors);
    stw_map_free(&self->values);
}

/* ---- The current step ---- */

static stw_status *add(stw_trajectory *self, const char *name, bool is_value, int64_t bits) {
    stw_map *by_name = is_value ? &self->values : &self->tensors;
    series *found = stw_map_get_text(by_name, name);
    if (!found) {
        found = STW_CLI_NEW(series, 1);
        *found = (series){stw_cli_format("%s", name), .is_value = is_value};
        STW_TRY(STW_RESERVE(&self->series, 1));
        STW_TRY(stw_map_put_text(by_name, name, found));
        self->series.items[self->series.count++] = found;
        self->tensor_count += !is_value;
    }
    found->current = (sample){true, bits};
    return NULL;
}

stw_status *stw_trajectory_add_value(stw_trajectory *self, const char *name, int64_t bits) {
    return add(self, name, true, bits);
}

static stw_status *add_tensor(void *self, const char *name, uint32_t checksum) {
    return add(self, name, false, checksum);
}

/* A run with no state has no checkpoint. */
stw_status *stw_trajectory_add_checkpoint(stw_trajectory *self, const char *directory) {
    stw_checkpoint_list *list;
    STW_TRY(stw_checkpoint_list_read(directory, &list));
    const stw_checkpoint_info *newest = stw_checkpoint_list_at(list, 0);
    stw_status *status = newest ? stw_checkpoint_checksums(newest->prefix, add_tensor, self) : NULL;
    stw_checkpoint_list_destroy(list);
    return status;
}

void stw_trajectory_discard(stw_trajectory *self) {
    for (size_t i = 0; i < self->series.count; i++) self->series.items[i]->current = (sample){0};
}

stw_status *stw_trajectory_record(stw_trajectory *self, size_t index) {
    for (size_t i = 0; i < self->series.count; i++) {
        series *each = self->series.items[i];
        STW_TRY(STW_RESERVE(&each->recorded, index + 1 - each->recorded.count));
        each->recorded.items[index] = each->current;
        each->recorded.count = index + 1;
    }
    stw_trajectory_discard(self);
    return NULL;
}

/* ---- Comparing ---- */

static double as_double(sample value) {
    double number;
    memcpy(&number, &value.bits, sizeof number);
    return number;
}

static const char *describe(const series *differing, sample expected) {
    const char *name = differing->name;
    if (!expected.is_there) return stw_cli_format("%s: only in this run", name);
    if (!differing->current.is_there) return stw_cli_format("%s: only in the first run", name);
    if (!differing->is_value) return name;
    double now = as_double(differing->current), before = as_double(expected);
    int digits = (float)now == (float)before ? 17 : 9;
    return stw_cli_format("%s: %.*g instead of %.*g", name, digits, now, digits, before);
}

stw_status *stw_trajectory_compare(stw_trajectory *self, size_t index, bool is_resumed,
                                   stw_names *out) {
    for (size_t i = 0; i < self->series.count; i++) {
        series *each = self->series.items[i];
        sample expected = index < each->recorded.count ? each->recorded.items[index] : (sample){0};
        if (expected.is_there == each->current.is_there && expected.bits == each->current.bits)
            continue;
        each->is_left_out |= each->is_value && !is_resumed && strcmp(each->name, "loss") != 0;
        if (!each->is_left_out) STW_TRY(stw_names_add(out, describe(each, expected)));
    }
    stw_trajectory_discard(self);
    return NULL;
}

const char *stw_trajectory_list_values(const stw_trajectory *self, bool are_left_out) {
    const char *list = NULL;
    for (size_t i = 0; i < self->series.count; i++) {
        const series *each = self->series.items[i];
        if (each->is_value && each->is_left_out == are_left_out)
            list = stw_cli_append(list, each->name);
    }
    return list;
}
