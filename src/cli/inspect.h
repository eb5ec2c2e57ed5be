/* The things that `inspect` shows. A `describe` adds to the document `out`, and a `print` shows
 * what it added. */
#ifndef STW_CLI_INSPECT_H
#define STW_CLI_INSPECT_H

#include "cli/document.h"

STW_MUST_USE stw_status *stw_cli_describe_checkpoint(const char *prefix, json_t *out);
void stw_cli_print_checkpoint(const json_t *document);

/* With at most `most_values` of its values. */
STW_MUST_USE stw_status *stw_cli_describe_tensor(const char *prefix, const char *name,
                                                 size_t most_values, json_t *out);
void stw_cli_print_tensor(const json_t *document);

STW_MUST_USE stw_status *stw_cli_describe_run(const char *directory, json_t *out);
void stw_cli_print_run(const json_t *document);

/* Adds a summary of each curve of an event file or a directory, with `prefix` before its tag. The
 * points come too for the curve `wanted`; if that is NULL, for the loss or else the first. */
STW_MUST_USE stw_status *stw_cli_describe_curves(const char *path, const char *prefix,
                                                 const char *wanted, json_t *out);
void stw_cli_print_curves(const json_t *document);

#endif
