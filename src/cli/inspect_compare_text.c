/* Prints a comparison of runs as text. Its column titles are tags from event files, which must stay
 * as they are; stw_document_print_table() would turn their underscores into spaces. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cli/inspect.h"
#include "cli/memory.h"
#include "cli/plot.h"
#include "cli/run_record.h"
#include "cli/text.h"

enum { MOST_EVALUATION_COLUMNS = 6, GAP = 2 };

/* ---- The table ---- */

typedef struct column {
    const char **cells; /* the title, and then one for each run; safe to print */
    int width;          /* 0 while no run has a value */
    struct column *next;
} column;

typedef struct {
    const stw_comparison *comparison;
    column *first, **end;
} table;

typedef const json_t *cell_fn(const json_t *summary, const char *key);

static const char *shown(const json_t *value) {
    char *text = stw_document_show(value);
    const char *kept = stw_cli_format("%s", text);
    free(text);
    return kept;
}

static void add_column(table *self, const char *title, cell_fn *cell, const char *key) {
    const stw_comparison *comparison = self->comparison;
    column *added = STW_CLI_NEW(column, 1);
    added->cells = STW_CLI_NEW(const char *, comparison->count + 1);
    added->cells[0] = title;
    for (size_t i = 0; i < comparison->count; i++) {
        added->cells[i + 1] = shown(cell(comparison->runs[i].summary, key));
        added->width = MAX(added->width, stw_cli_width(added->cells[i + 1]));
    }
    if (added->width == 0) return;
    added->width = MAX(added->width, stw_cli_width(title));
    *self->end = added;
    self->end = &added->next;
}

static void print_line(const table *self, size_t line) {
    int padding = 0;
    for (const column *at = self->first; at; at = at->next) {
        const char *text = at->cells[line];
        padding += GAP;
        if (*text) (void)printf("%*s", padding, ""), padding = 0;
        padding += at->width - stw_cli_escape(stdout, text, strlen(text), "");
    }
    (void)putchar('\n');
}

/* ---- Its columns ---- */

static const json_t *field(const json_t *summary, const char *key) {
    return json_object_get(summary, key);
}

static const json_t *best_field(const json_t *summary, const char *key) {
    return field(field(summary, "best"), key);
}

static const json_t *find_curve(const json_t *summary, const char *tag) {
    const json_t *curves = field(summary, "curves");
    for (size_t i = 0; i < json_array_size(curves); i++)
        if (strcmp(json_string_value(field(json_array_get(curves, i), "tag")), tag) == 0)
            return json_array_get(curves, i);
    return NULL;
}

static const json_t *last_value(const json_t *summary, const char *tag) {
    return field(find_curve(summary, tag), "last");
}

/* The curve's last step, if a live or killed run has logged past its latest checkpoint. */
static const json_t *logged_step(const json_t *summary, const char *tag) {
    const json_t *logged = field(find_curve(summary, tag), "last_step");
    return json_integer_value(logged) > json_integer_value(field(summary, "step")) ? logged : NULL;
}

static void add_settings(table *self) {
    const json_t *keys = self->comparison->differing;
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const char *key = json_string_value(json_array_get(keys, i));
        char *title = stw_cli_format("%s", key), *underscore = strchr(title, '_');
        if (underscore) *underscore = ' ';
        add_column(self, title, field, key);
    }
}

/* Returns the metric that all runs with a best checkpoint rank by, or NULL if they disagree. */
static const char *common_metric(const stw_comparison *comparison) {
    const char *common = NULL;
    for (size_t i = 0; i < comparison->count; i++) {
        const char *metric = json_string_value(best_field(comparison->runs[i].summary, "metric"));
        if (common && metric && strcmp(common, metric) != 0) return NULL;
        if (metric) common = metric;
    }
    return common;
}

static void add_best(table *self) {
    const char *metric = common_metric(self->comparison);
    if (!metric) add_column(self, "metric", best_field, "metric");
    add_column(self, metric ? stw_cli_format("best %s", metric) : "best", best_field, "value");
    add_column(self, "at step", best_field, "step");
}

static bool is_evaluation(const char *tag) {
    return strncmp(tag, STW_EVAL_DIRECTORY "/", strlen(STW_EVAL_DIRECTORY "/")) == 0 ||
           strncmp(tag, STW_EVALUATOR_DIRECTORY "/", strlen(STW_EVALUATOR_DIRECTORY "/")) == 0;
}

/* Gives an object whose keys are the tags. The caller owns it. */
static json_t *evaluation_tags(const stw_comparison *comparison) {
    json_t *tags = json_object();
    for (size_t i = 0; i < comparison->count; i++) {
        const json_t *curves = field(comparison->runs[i].summary, "curves");
        for (size_t j = 0; j < json_array_size(curves); j++) {
            const char *tag = json_string_value(field(json_array_get(curves, j), "tag"));
            if (is_evaluation(tag)) stw_document_set(tags, tag, json_null());
        }
    }
    return tags;
}

/* Adds the curves' columns, and returns how many evaluation curves did not fit. */
static size_t add_curves(table *self) {
    json_t *tags = evaluation_tags(self->comparison);
    if (self->comparison->tag) {
        json_t *name = stw_document_text(self->comparison->tag); /* as the summaries have it */
        add_column(self, "logged to", logged_step, json_string_value(name));
        add_column(self, shown(name), last_value, json_string_value(name));
        json_object_del(tags, json_string_value(name));
        json_decref(name);
    }
    size_t count = 0;
    for (void *at = json_object_iter(tags); at; at = json_object_iter_next(tags, at)) {
        const char *tag = stw_cli_format("%s", json_object_iter_key(at));
        if (count++ < MOST_EVALUATION_COLUMNS) add_column(self, tag, last_value, tag);
    }
    json_decref(tags);
    return count - MIN(count, MOST_EVALUATION_COLUMNS);
}

static void print_table(const stw_comparison *comparison) {
    table self = {comparison, .end = &self.first};
    add_column(&self, "name", field, "name");
    add_column(&self, "state", field, "state");
    add_column(&self, "step", field, "step");
    add_settings(&self);
    add_best(&self);
    size_t left_out = add_curves(&self);
    (void)puts("\nruns:");
    for (size_t line = 0; line <= comparison->count; line++) print_line(&self, line);
    if (left_out > 0) stw_cli_print("  (--json has %zu more evaluation curves)", left_out);
}

/* ---- Below the table ---- */

static void add_problem(json_t *rows, const json_t *summary, const json_t *message) {
    if (json_is_string(message))
        stw_document_add(rows,
                         json_pack("{sO sO}", "name", field(summary, "name"), "problem", message));
}

static void print_problems(const stw_comparison *self) {
    json_t *rows = json_array();
    for (size_t i = 0; i < self->count; i++) {
        const json_t *summary = self->runs[i].summary, *damage = field(summary, "damage");
        add_problem(rows, summary, field(summary, "error"));
        for (size_t j = 0; j < json_array_size(damage); j++)
            add_problem(rows, summary, json_array_get(damage, j));
    }
    stw_document_print_table("problems", rows, STW_KEYS("name", "problem"));
    json_decref(rows);
}

static void print_plot(const stw_comparison *self) {
    stw_plotted *lines = STW_CLI_NEW(stw_plotted, self->count);
    size_t count = 0;
    for (const stw_compared_run *run = self->runs; run < self->runs + self->count; run++)
        if (run->shown.curves)
            lines[count++] = (stw_plotted){run->name, run->shown.curves, run->shown.curve};
    if (count > 0) stw_cli_plot_runs(self->tag, lines, count);
}

void stw_cli_print_comparison(const stw_comparison *self) {
    stw_cli_print("kind: runs");
    if (self->folder) stw_cli_print("path: %s", self->folder);
    print_table(self);
    print_problems(self);
    print_plot(self);
}
