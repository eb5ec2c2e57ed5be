/* The things that `inspect` shows. A `describe` adds to the document `out`, and a `print` shows
 * what it added. */
#ifndef STW_CLI_INSPECT_H
#define STW_CLI_INSPECT_H

#include <steward/event_reader.h>

#include "cli/document.h"
#include "cli/inspect_search.h"

STW_MUST_USE stw_status *stw_cli_describe_checkpoint(const char *prefix, json_t *out);
void stw_cli_print_checkpoint(const json_t *document);

/* Describes one tensor, with at most `most_values` of its values. */
STW_MUST_USE stw_status *stw_cli_describe_tensor(const char *prefix, const char *name,
                                                 size_t most_values, json_t *out);
void stw_cli_print_tensor(const json_t *document);

STW_MUST_USE stw_status *stw_cli_describe_run(const char *directory, json_t *out);
void stw_cli_print_run(const json_t *document);

/* The curve whose points are shown. They may not fit in memory, so they are not in the document. */
typedef struct stw_shown_curve {
    const char *tag;    /* with its prefix; start with NULL for the loss, or else the first */
    stw_curves *curves; /* owned; NULL until the curve is found */
    const stw_curve *curve;
} stw_shown_curve;

/* Adds a summary of each curve of an event file or a directory, with `prefix` before its tag, and
 * looks among them for the one to be `shown`. */
STW_MUST_USE stw_status *stw_cli_describe_curves(const char *path, const char *prefix,
                                                 stw_shown_curve *shown, json_t *out);
void stw_cli_print_curves(const json_t *document);

/* The same for a run directory, with the curves of its evaluations. */
STW_MUST_USE stw_status *stw_cli_describe_run_curves(const char *directory, stw_shown_curve *shown,
                                                     json_t *out);

/* Prints the document as JSON. If the curve was found it adds "curve": {tag, steps, values}, as its
 * points are read. */
STW_MUST_USE stw_status *stw_cli_dump_with_curve(const json_t *document,
                                                 const stw_shown_curve *shown);

/* ---- Several runs ---- */

typedef struct stw_compared_run {
    const char *name;
    const char *path; /* for a URL, its local copy */
    json_t *summary;  /* as in --json */
    stw_shown_curve shown;
} stw_compared_run;

typedef struct stw_comparison {
    const char *folder; /* if it was the one PATH, or else NULL */
    stw_compared_run *runs;
    size_t count;
    const char *tag;   /* of the shown curve; NULL if no run has a curve */
    json_t *differing; /* the keys of the settings that differ among the runs */
} stw_comparison;

/* Each of these adds runs to a zeroed comparison. A path is a run or a folder of runs. */
void stw_cli_add_folder(stw_comparison *self, const char *folder, stw_found_runs found);
STW_MUST_USE stw_status *stw_cli_add_path(stw_comparison *self, const char *path);

/* Reads the runs and prints them. `curve` is the value of --curve, or NULL. */
STW_MUST_USE stw_status *stw_cli_compare(stw_comparison *self, const char *curve, bool as_json);

void stw_cli_free_comparison(stw_comparison *self);

/* The text form: a table, what is wrong with any run, and a plot. */
void stw_cli_print_comparison(const stw_comparison *self);

#endif
