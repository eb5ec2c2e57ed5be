#include <steward/event_reader.h>

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/fs.h"
#include "base/path.h"

typedef struct series {
    stw_curve curve; /* owns its tag, and is filled in last */
    STW_ARRAY(stw_point) points;
    STW_ARRAY(size_t) starts_before; /* for each point, the STARTs that were read by then */
} series;

struct stw_curves {
    STW_ARRAY(series) all;
    json_t *places;            /* in `all` by tag, while reading */
    STW_ARRAY(int64_t) starts; /* their steps */
    stw_status *damage;
};

static stw_status *add_series(stw_curves *curves, const char *tag) {
    STW_TRY(STW_RESERVE(&curves->all, 1));
    json_t *place = json_integer((json_int_t)curves->all.count);
    if (json_object_set_new_nocheck(curves->places, tag, place) != 0) return stw_out_of_memory();
    char *copy;
    STW_TRY(stw_copy_text(tag, &copy));
    curves->all.items[curves->all.count++].curve.tag = copy;
    return NULL;
}

static stw_status *add_point(stw_curves *curves, const stw_event *event,
                             const stw_summary_value *value) {
    const json_t *place = json_object_get(curves->places, value->tag);
    /* A tensor's plugin may have been named in an earlier file only. */
    if (value->kind != STW_VALUE_SCALAR && !(place && value->kind == STW_VALUE_TENSOR)) return NULL;
    size_t index = place ? (size_t)json_integer_value(place) : curves->all.count;
    if (index >= curves->all.count) STW_TRY(add_series(curves, value->tag));

    series *line = &curves->all.items[index];
    STW_TRY(STW_RESERVE(&line->points, 1));
    STW_TRY(STW_RESERVE(&line->starts_before, 1));
    line->points.items[line->points.count++] =
        (stw_point){event->step, event->wall_time, value->scalar};
    line->starts_before.items[line->starts_before.count++] = curves->starts.count;
    return NULL;
}

static stw_status *read_events(stw_curves *curves, stw_event_reader *reader) {
    for (;;) {
        const stw_event *event;
        STW_TRY(stw_event_reader_next(reader, &event));
        if (!event) return NULL;
        for (size_t i = 0; i < event->value_count; i++)
            STW_TRY(add_point(curves, event, &event->values[i]));
        if (event->session_log != STW_SESSION_START) continue;
        STW_TRY(STW_RESERVE(&curves->starts, 1));
        curves->starts.items[curves->starts.count++] = event->step;
    }
}

static stw_status *read_file(stw_curves *curves, const char *path) {
    stw_event_reader *reader;
    const uint32_t gone_or_no_file =
        STW_CODE_BIT(STW_NOT_FOUND) | STW_CODE_BIT(STW_INVALID_ARGUMENT);
    STW_TRY(stw_status_ignore(stw_event_reader_open(path, &reader), gone_or_no_file));
    if (!reader) return NULL;

    stw_status *status = read_events(curves, reader);
    bool torn = stw_event_reader_torn(reader);
    stw_event_reader_destroy(reader);
    if (stw_status_code(status) != STW_DATA_LOSS) return status;
    if (torn)
        stw_status_free(status);
    else
        curves->damage = stw_status_first(curves->damage, status);
    return NULL;
}

static stw_status *read_path(stw_curves *curves, const char *path) {
    struct stat about;
    STW_TRY(stw_fs_stat(path, &about));
    if (S_ISREG(about.st_mode) && stw_is_event_file(path)) return read_file(curves, path);

    stw_names names = {0};
    stw_status *status = stw_fs_list(path, &names);
    for (size_t i = 0; !status && i < names.count; i++) {
        if (!stw_is_event_file(names.items[i])) continue;
        stw_path file;
        status = stw_path_format(&file, "%s/%s", path, names.items[i]);
        if (!status) status = read_file(curves, file.text);
    }
    stw_names_free(&names);
    return status;
}

static void free_series(series *line) {
    free((char *)line->curve.tag);
    free(line->points.items);
    free(line->starts_before.items);
}

/* A point stays if its step is below that of every later START. Deciding that at the end takes one
 * pass, however often the run restarted. */
static void drop_overtaken(stw_curves *curves) {
    int64_t *lowest_from = curves->starts.items;
    for (size_t i = curves->starts.count; i-- > 1;)
        lowest_from[i - 1] = MIN(lowest_from[i - 1], lowest_from[i]);

    size_t kept = 0;
    for (size_t i = 0; i < curves->all.count; i++) {
        series line = curves->all.items[i];
        line.curve.points = line.points.items;
        for (size_t j = 0; j < line.points.count; j++) {
            size_t next = line.starts_before.items[j];
            if (next >= curves->starts.count || line.points.items[j].step < lowest_from[next])
                line.points.items[line.curve.count++] = line.points.items[j];
        }
        if (line.curve.count > 0)
            curves->all.items[kept++] = line;
        else
            free_series(&line);
    }
    curves->all.count = kept;
}

static int by_tag(const void *a, const void *b) {
    return strcmp(((const stw_curve *)a)->tag, ((const stw_curve *)b)->tag);
}

stw_status *stw_curves_read(const char *logdir, stw_curves **out) {
    *out = NULL;
    STW_TRY(stw_path_check_local(logdir));
    stw_curves *curves = calloc(1, sizeof *curves);
    if (!curves) return stw_out_of_memory();
    curves->places = json_object();
    stw_status *status = curves->places ? read_path(curves, logdir) : stw_out_of_memory();
    if (status) {
        stw_curves_destroy(curves);
        return status;
    }
    drop_overtaken(curves);
    if (curves->all.count > 0) qsort(curves->all.items, curves->all.count, sizeof(series), by_tag);
    *out = curves;
    return NULL;
}

void stw_curves_destroy(stw_curves *curves) {
    if (!curves) return;
    for (size_t i = 0; i < curves->all.count; i++) free_series(&curves->all.items[i]);
    free(curves->all.items);
    free(curves->starts.items);
    json_decref(curves->places);
    stw_status_free(curves->damage);
    free(curves);
}

size_t stw_curves_count(const stw_curves *curves) {
    return curves->all.count;
}

const stw_curve *stw_curves_get(const stw_curves *curves, size_t index) {
    return index < curves->all.count ? &curves->all.items[index].curve : NULL;
}

const stw_curve *stw_curves_find(const stw_curves *curves, const char *tag) {
    if (curves->all.count == 0) return NULL;
    const stw_curve key = {.tag = tag};
    return bsearch(&key, curves->all.items, curves->all.count, sizeof(series), by_tag);
}

const stw_status *stw_curves_damage(const stw_curves *curves) {
    return curves->damage;
}
