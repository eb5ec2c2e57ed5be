/* Reads the scalar curves of a directory of event files.
 *
 * A START event drops the earlier points at and after its step, so which points survive is known
 * only at the end of the last file. If the points were not kept in memory, the files are then read
 * again. */
#include <steward/event_reader.h>

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/fs.h"
#include "base/path.h"

typedef struct series {
    stw_curve curve;      /* owns its tag */
    uint64_t first_value; /* how many values of any tag came before its first point */
    STW_ARRAY(stw_point) points;
    STW_ARRAY(size_t) starts_before; /* for each point, the STARTs that were read by then */
} series;

typedef struct event_file {
    char *path;
    uint64_t events; /* how many the first pass read; a live run adds more */
} event_file;

struct stw_curves {
    bool keeps_points;
    STW_ARRAY(series) all;
    STW_ARRAY(event_file) files;
    STW_ARRAY(int64_t) starts; /* their steps; finally, the lowest step from each one on */
    stw_status *damage;

    /* Used only in the first pass. */
    json_t *index_by_tag; /* into `all` */
    uint64_t values;
    int64_t max_step;
    bool has_superseded_points; /* some START drops a point */
};

static stw_curve empty_curve(const char *tag) {
    return (stw_curve){.tag = tag,
                       .min_step = INT64_MAX,
                       .max_step = INT64_MIN,
                       .min_value = NAN,
                       .max_value = NAN};
}

static void count_point(void *user, const stw_point *point) {
    stw_curve *curve = user;
    curve->count++;
    curve->last = *point;
    curve->min_step = MIN(curve->min_step, point->step);
    curve->max_step = MAX(curve->max_step, point->step);
    curve->min_value = fmin(curve->min_value, point->value);
    curve->max_value = fmax(curve->max_value, point->value);
}

/* A tensor's plugin may have been named in an earlier file only. */
static bool is_point(const stw_summary_value *value, bool has_curve) {
    return value->kind == STW_VALUE_SCALAR || (has_curve && value->kind == STW_VALUE_TENSOR);
}

static bool survives_restarts(const stw_curves *curves, int64_t step, size_t starts_before) {
    return starts_before >= curves->starts.count || step < curves->starts.items[starts_before];
}

/* ---- The first pass ---- */

static stw_status *add_series(stw_curves *curves, const char *tag) {
    STW_TRY(STW_RESERVE(&curves->all, 1));
    json_t *known_index = json_integer((json_int_t)curves->all.count);
    if (json_object_set_new_nocheck(curves->index_by_tag, tag, known_index) != 0)
        return stw_out_of_memory();
    char *copy;
    STW_TRY(stw_copy_text(tag, &copy));
    curves->all.items[curves->all.count++] =
        (series){.curve = empty_curve(copy), .first_value = curves->values};
    return NULL;
}

static stw_status *add_point(stw_curves *curves, const stw_event *event,
                             const stw_summary_value *value) {
    const json_t *known_index = json_object_get(curves->index_by_tag, value->tag);
    if (!is_point(value, known_index != NULL)) return NULL;
    size_t index = known_index ? (size_t)json_integer_value(known_index) : curves->all.count;
    if (index >= curves->all.count) STW_TRY(add_series(curves, value->tag));

    series *line = &curves->all.items[index];
    const stw_point point = {event->step, event->wall_time, value->scalar};
    count_point(&line->curve, &point);
    curves->max_step = MAX(curves->max_step, point.step);
    if (!curves->keeps_points) return NULL;
    STW_TRY(STW_RESERVE(&line->points, 1));
    STW_TRY(STW_RESERVE(&line->starts_before, 1));
    line->points.items[line->points.count++] = point;
    line->starts_before.items[line->starts_before.count++] = curves->starts.count;
    return NULL;
}

static stw_status *read_events(stw_curves *curves, const char *path, stw_event_reader *reader) {
    STW_TRY(STW_RESERVE(&curves->files, 1));
    event_file *file = &curves->files.items[curves->files.count++];
    STW_TRY(stw_copy_text(path, &file->path));
    for (;;) {
        const stw_event *event;
        STW_TRY(stw_event_reader_next(reader, &event));
        if (!event) return NULL;
        file->events++;
        for (size_t i = 0; i < event->value_count; i++, curves->values++)
            STW_TRY(add_point(curves, event, &event->values[i]));
        if (event->session_log != STW_SESSION_START) continue;
        STW_TRY(STW_RESERVE(&curves->starts, 1));
        curves->starts.items[curves->starts.count++] = event->step;
        curves->has_superseded_points |= event->step <= curves->max_step;
    }
}

static stw_status *read_file(stw_curves *curves, const char *path) {
    stw_event_reader *reader;
    const uint32_t gone_or_no_file =
        STW_CODE_BIT(STW_NOT_FOUND) | STW_CODE_BIT(STW_INVALID_ARGUMENT);
    STW_TRY(stw_status_ignore(stw_event_reader_open(path, &reader), gone_or_no_file));
    if (!reader) return NULL;

    stw_status *status = read_events(curves, path, reader);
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

/* ---- Later passes ---- */

typedef struct replay {
    const stw_curves *curves;
    const stw_curve *only; /* NULL visits every curve, with that curve as `user` */
    stw_point_fn *visit;
    void *user;
    uint64_t values;
    size_t starts;
} replay;

static void replay_value(const replay *self, const stw_event *event,
                         const stw_summary_value *value) {
    const stw_curve *curve = stw_curves_find(self->curves, value->tag);
    if (!curve || (self->only && curve != self->only)) return;
    bool has_begun = self->values > ((const series *)curve)->first_value;
    if (!is_point(value, has_begun) || !survives_restarts(self->curves, event->step, self->starts))
        return;
    self->visit(self->only ? self->user : (void *)curve,
                &(stw_point){event->step, event->wall_time, value->scalar});
}

static stw_status *replay_events(replay *self, const event_file *file, stw_event_reader *reader) {
    for (uint64_t left = file->events; left > 0; left--) {
        const stw_event *event;
        STW_TRY(stw_event_reader_next(reader, &event));
        if (!event)
            return stw_status_format(STW_DATA_LOSS, "'%s' was cut while it was read: try again",
                                     file->path);
        for (size_t i = 0; i < event->value_count; i++, self->values++)
            replay_value(self, event, &event->values[i]);
        self->starts += event->session_log == STW_SESSION_START;
    }
    return NULL;
}

static stw_status *replay_files(replay self) {
    for (size_t i = 0; i < self.curves->files.count; i++) {
        const event_file *file = &self.curves->files.items[i];
        stw_event_reader *reader;
        STW_TRY(stw_event_reader_open(file->path, &reader));
        stw_status *status = replay_events(&self, file, reader);
        stw_event_reader_destroy(reader);
        STW_TRY(status);
    }
    return NULL;
}

stw_status *stw_curves_visit(const stw_curves *curves, const stw_curve *curve, stw_point_fn *visit,
                             void *user) {
    if (!curves->keeps_points)
        return replay_files((replay){curves, curve, .visit = visit, .user = user});
    for (size_t i = 0; i < curve->count; i++) visit(user, &curve->points[i]);
    return NULL;
}

/* ---- The curves ---- */

static void free_series(series *line) {
    free((char *)line->curve.tag);
    free(line->points.items);
    free(line->starts_before.items);
}

static void recount_kept_points(const stw_curves *curves, series *line) {
    line->curve = empty_curve(line->curve.tag);
    for (size_t i = 0; i < line->points.count; i++) {
        const stw_point point = line->points.items[i];
        if (!survives_restarts(curves, point.step, line->starts_before.items[i])) continue;
        line->points.items[line->curve.count] = point;
        count_point(&line->curve, &point);
    }
}

/* A point survives if its step is below that of every later START. Deciding that at the end takes
 * one pass, however often the run restarted. */
static stw_status *drop_superseded(stw_curves *curves) {
    int64_t *lowest_from = curves->starts.items;
    for (size_t i = curves->starts.count; i-- > 1;)
        lowest_from[i - 1] = MIN(lowest_from[i - 1], lowest_from[i]);
    if (!curves->has_superseded_points) return NULL;
    for (size_t i = 0; i < curves->all.count; i++)
        recount_kept_points(curves, &curves->all.items[i]);
    return curves->keeps_points ? NULL : replay_files((replay){curves, .visit = count_point});
}

static void drop_empty(stw_curves *curves) {
    size_t kept = 0;
    for (size_t i = 0; i < curves->all.count; i++) {
        series line = curves->all.items[i];
        line.curve.points = line.points.items;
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

static stw_status *fill(stw_curves *curves, const char *logdir) {
    curves->index_by_tag = json_object();
    if (!curves->index_by_tag) return stw_out_of_memory();
    STW_TRY(read_path(curves, logdir));
    if (curves->all.count > 0) qsort(curves->all.items, curves->all.count, sizeof(series), by_tag);
    STW_TRY(drop_superseded(curves));
    drop_empty(curves);
    return NULL;
}

static stw_status *create(const char *logdir, bool keeps_points, stw_curves **out) {
    *out = NULL;
    STW_TRY(stw_path_check_local(logdir));
    stw_curves *curves = malloc(sizeof *curves);
    if (!curves) return stw_out_of_memory();
    *curves = (stw_curves){.keeps_points = keeps_points, .max_step = INT64_MIN};
    stw_status *status = fill(curves, logdir);
    if (status)
        stw_curves_destroy(curves);
    else
        *out = curves;
    return status;
}

stw_status *stw_curves_read(const char *logdir, stw_curves **out) {
    return create(logdir, true, out);
}

stw_status *stw_curves_summarize(const char *logdir, stw_curves **out) {
    return create(logdir, false, out);
}

void stw_curves_destroy(stw_curves *curves) {
    if (!curves) return;
    for (size_t i = 0; i < curves->all.count; i++) free_series(&curves->all.items[i]);
    free(curves->all.items);
    for (size_t i = 0; i < curves->files.count; i++) free(curves->files.items[i].path);
    free(curves->files.items);
    free(curves->starts.items);
    json_decref(curves->index_by_tag);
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
