/* The things that `inspect` shows. A `describe` adds to the document `out`, and a `print` shows
 * what it added. */
#ifndef STW_CLI_INSPECT_H
#define STW_CLI_INSPECT_H

#include <steward/event_reader.h>

#include "cli/document.h"

STW_MUST_USE stw_status *stw_cli_describe_checkpoint(const char *prefix, json_t *out);
void stw_cli_print_checkpoint(const json_t *document);

/* With at most `most_values` of its values. */
STW_MUST_USE stw_status *stw_cli_describe_tensor(const char *prefix, const char *name,
                                                 size_t most_values, json_t *out);
void stw_cli_print_tensor(const json_t *document);

STW_MUST_USE stw_status *stw_cli_describe_run(const char *directory, json_t *out);
void stw_cli_print_run(const json_t *document);

/* The curve whose points are shown. They may not fit in memory, so they are not in the document. */
typedef struct stw_shown_curve {
    const char *tag;    /* with its prefix; NULL at first asks for the loss, or else the first */
    stw_curves *curves; /* owned; NULL until the curve is found */
    const stw_curve *curve;
} stw_shown_curve;

/* Adds a summary of each curve of an event file or a directory, with `prefix` before its tag, and
 * looks among them for the one to be `shown`. */
STW_MUST_USE stw_status *stw_cli_describe_curves(const char *path, const char *prefix,
                                                 stw_shown_curve *shown, json_t *out);
void stw_cli_print_curves(const json_t *document);

/* Prints the JSON object {tag, steps, values} as its points are read. */
STW_MUST_USE stw_status *stw_cli_dump_curve(const stw_shown_curve *shown);

#endif
