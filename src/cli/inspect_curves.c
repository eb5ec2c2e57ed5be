#include <math.h>
#include <string.h>

#include <steward/event_reader.h>

#include "cli/inspect.h"
#include "cli/memory.h"
#include "cli/plot.h"

static json_t *summarize(const stw_curve *curve, const char *tag) {
    double least = NAN, most = NAN;
    for (size_t i = 0; i < curve->count; i++) {
        least = fmin(least, curve->points[i].value);
        most = fmax(most, curve->points[i].value);
    }
    const stw_point *last = &curve->points[curve->count - 1];
    return json_pack("{so sI sI so so so}", "tag", stw_document_text(tag), "count",
                     (json_int_t)curve->count, "last_step", (json_int_t)last->step, "last",
                     stw_document_number(last->value), "min", stw_document_number(least), "max",
                     stw_document_number(most));
}

static json_t *list_points(const stw_curve *curve, const char *tag) {
    json_t *steps = json_array(), *values = json_array();
    for (size_t i = 0; i < curve->count; i++) {
        stw_document_add(steps, json_integer(curve->points[i].step));
        stw_document_add(values, stw_document_number(curve->points[i].value));
    }
    return json_pack("{so so so}", "tag", stw_document_text(tag), "steps", steps, "values", values);
}

static bool has_tag(const json_t *summaries, const char *tag) {
    for (size_t i = 0; i < json_array_size(summaries); i++)
        if (strcmp(json_string_value(json_object_get(json_array_get(summaries, i), "tag")), tag) ==
            0)
            return true;
    return false;
}

stw_status *stw_cli_describe_curves(const char *path, const char *prefix, const char *wanted,
                                    json_t *out) {
    stw_curves *curves;
    STW_TRY(stw_curves_read(path, &curves));
    const stw_curve *usual = stw_curves_find(curves, "loss");
    if (!usual) usual = stw_curves_get(curves, 0);

    json_t *summaries = json_object_get(out, "curves");
    if (!summaries) summaries = stw_document_set(out, "curves", json_array());
    const stw_curve *curve;
    for (size_t i = 0; (curve = stw_curves_get(curves, i)); i++) {
        const char *tag = stw_cli_format("%s%s", prefix, curve->tag);
        if (*prefix && has_tag(summaries, tag))
            continue; /* training logs the metric that it ranks by */
        stw_document_add(summaries, summarize(curve, tag));
        bool is_wanted = wanted ? strcmp(tag, wanted) == 0 : curve == usual;
        if (is_wanted && !json_object_get(out, "curve"))
            stw_document_set(out, "curve", list_points(curve, tag));
    }
    if (stw_curves_damage(curves))
        stw_document_set(out, "event_damage",
                         stw_document_text(stw_status_message(stw_curves_damage(curves))));
    stw_curves_destroy(curves);
    return NULL;
}

void stw_cli_print_curves(const json_t *document) {
    stw_document_print_fields(document, STW_KEYS("event_damage"));
    stw_document_print_table("curves", json_object_get(document, "curves"),
                             STW_KEYS("tag", "count", "last_step", "last", "min", "max"));
    const json_t *curve = json_object_get(document, "curve");
    if (!curve) return;
    const json_t *steps = json_object_get(curve, "steps"),
                 *values = json_object_get(curve, "values");
    size_t count = json_array_size(steps);
    stw_point *points = STW_CLI_NEW(stw_point, count);
    for (size_t i = 0; i < count; i++) {
        const json_t *value = json_array_get(values, i);
        points[i].step = json_integer_value(json_array_get(steps, i));
        points[i].value = json_is_real(value) ? json_real_value(value) : NAN;
    }
    stw_cli_plot(&(stw_curve){json_string_value(json_object_get(curve, "tag")), count, points});
}
