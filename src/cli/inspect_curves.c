/* `steward inspect` of event files: a summary of each curve, and the points of one as JSON. */
#include <inttypes.h>
#include <string.h>

#include <steward/event_reader.h>

#include "cli/inspect.h"
#include "cli/memory.h"
#include "cli/path_kind.h"
#include "cli/run_record.h"

static json_t *summarize(const stw_curve *curve, const char *tag) {
    return json_pack(
        "{so sI sI so so so}", "tag", stw_document_text(tag), "count", (json_int_t)curve->count,
        "last_step", (json_int_t)curve->last.step, "last", stw_document_number(curve->last.value),
        "min", stw_document_number(curve->min_value), "max", stw_document_number(curve->max_value));
}

static bool has_tag(const json_t *summaries, const char *tag) {
    for (size_t i = 0; i < json_array_size(summaries); i++)
        if (strcmp(json_string_value(json_object_get(json_array_get(summaries, i), "tag")), tag) ==
            0)
            return true;
    return false;
}

stw_status *stw_cli_describe_curves(const char *path, const char *prefix, stw_shown_curve *shown,
                                    json_t *out) {
    stw_curves *curves;
    STW_TRY(stw_curves_summarize(path, &curves));
    const stw_curve *usual = stw_curves_find(curves, "loss");
    if (!usual) usual = stw_curves_get(curves, 0);

    json_t *summaries = json_object_get(out, "curves");
    if (!summaries) summaries = stw_document_set(out, "curves", json_array());
    const stw_curve *curve;
    for (size_t i = 0; (curve = stw_curves_get(curves, i)); i++) {
        const char *tag = stw_cli_format("%s%s", prefix, curve->tag);
        /* Training also logs the metric that it ranks by, under this same tag. */
        if (*prefix && has_tag(summaries, tag)) continue;
        stw_document_add(summaries, summarize(curve, tag));
        bool is_wanted = shown->tag ? strcmp(tag, shown->tag) == 0 : curve == usual;
        if (is_wanted && !shown->curves) *shown = (stw_shown_curve){tag, curves, curve};
    }
    if (stw_curves_damage(curves))
        stw_document_set(out, "event_damage",
                         stw_document_text(stw_status_message(stw_curves_damage(curves))));
    if (shown->curves != curves) stw_curves_destroy(curves);
    return NULL;
}

static stw_status *describe_evaluation(const char *directory, const char *folder,
                                       stw_shown_curve *shown, json_t *out) {
    const char *path = stw_cli_format("%s/%s", directory, folder);
    return stw_cli_exists(path) ? stw_cli_describe_curves(path, folder, shown, out) : NULL;
}

stw_status *stw_cli_describe_run_curves(const char *directory, stw_shown_curve *shown,
                                        json_t *out) {
    STW_TRY(stw_cli_describe_curves(directory, "", shown, out));
    STW_TRY(describe_evaluation(directory, STW_EVAL_DIRECTORY "/", shown, out));
    return describe_evaluation(directory, STW_EVALUATOR_DIRECTORY "/", shown, out);
}

void stw_cli_print_curves(const json_t *document) {
    stw_document_print_fields(document, STW_KEYS("event_damage"));
    stw_document_print_table("curves", json_object_get(document, "curves"),
                             STW_KEYS("tag", "count", "last_step", "last", "min", "max"));
}

/* ---- Points as JSON ---- */

static void separate(void *has_items) {
    if (*(bool *)has_items) (void)fputs(", ", stdout);
    *(bool *)has_items = true;
}

/* Takes `value`. */
static void dump(json_t *value) {
    stw_document_dump(value, JSON_ENCODE_ANY);
    json_decref(value);
}

static void dump_step(void *has_items, const stw_point *point) {
    separate(has_items);
    (void)printf("%" PRId64, point->step);
}

static void dump_value(void *has_items, const stw_point *point) {
    separate(has_items);
    dump(stw_document_number(point->value));
}

static stw_status *dump_curve(const stw_shown_curve *shown) {
    (void)fputs("{\"tag\": ", stdout);
    dump(stw_document_text(shown->tag));
    (void)fputs(", \"steps\": [", stdout);
    STW_TRY(stw_curves_visit(shown->curves, shown->curve, dump_step, &(bool){false}));
    (void)fputs("], \"values\": [", stdout);
    STW_TRY(stw_curves_visit(shown->curves, shown->curve, dump_value, &(bool){false}));
    (void)fputs("]}", stdout);
    return NULL;
}

stw_status *stw_cli_dump_with_curve(const json_t *document, const stw_shown_curve *shown) {
    (void)putchar('{');
    stw_document_dump(document, JSON_EMBED);
    if (shown->curves) {
        (void)fputs(", \"curve\": ", stdout);
        STW_TRY(dump_curve(shown));
    }
    (void)putchar('}');
    return NULL;
}
