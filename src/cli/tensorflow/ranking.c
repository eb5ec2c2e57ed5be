#include "cli/tensorflow/ranking.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "cli/memory.h"
#include "cli/run_record.h"

static const char *const better_low[] = {
    "loss", "error",        "err",        "cost",  "mae",     "mse",        "rmse", "mape",
    "msle", "crossentropy", "divergence", "hinge", "logcosh", "perplexity", "nll",  NULL,
};
static const char *const better_high[] = {
    "accuracy",    "acc", "auc",   "precision", "recall", "sensitivity",
    "specificity", "f1",  "fbeta", "r2",        "iou",    NULL,
};

/* Matches whole words only, so that "acc" is in "top_5_acc" and not in "acceleration". */
static bool has_word(const char *name, const char *word) {
    size_t length = strlen(word);
    for (const char *at = name; (at = strcasestr(at, word)); at++)
        if ((at == name || !isalnum((unsigned char)at[-1])) && !isalnum((unsigned char)at[length]))
            return true;
    return false;
}

static bool has_any(const char *name, const char *const *words) {
    while (*words && !has_word(name, *words)) words++;
    return *words;
}

static stw_status *guess_direction(const char *name, bool *out_higher_is_better) {
    *out_higher_is_better = has_any(name, better_high);
    bool is_negated = has_word(name, "neg") || has_word(name, "negative");
    if (*out_higher_is_better != has_any(name, better_low) && !is_negated) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "the name '%s' does not say whether lower or higher is "
                             "better: write min:%s or max:%s",
                             name, name, name);
}

stw_status *stw_ranking_parse(const char *text, const stw_computation *evaluation,
                              stw_ranking *out) {
    out->higher_is_better = strncmp(text, "max:", 4) == 0;
    bool is_explicit = out->higher_is_better || strncmp(text, "min:", 4) == 0;
    const char *name = is_explicit ? text + 4 : text;

    const stw_port *metric = stw_ports_find(evaluation->metrics, evaluation->metric_count, name);
    if (!metric) {
        const char *list = NULL;
        for (size_t i = 0; i < evaluation->metric_count; i++)
            list = stw_cli_append(list, evaluation->metrics[i].info.name);
        return stw_status_format(STW_NOT_FOUND, "%s has no metric '%s' (its metrics: %s)",
                                 evaluation->title, name, list);
    }
    out->name = stw_cli_format(STW_EVAL_DIRECTORY "/%s", name);
    out->metric = (size_t)(metric - evaluation->metrics);
    return is_explicit ? NULL : guess_direction(name, &out->higher_is_better);
}
