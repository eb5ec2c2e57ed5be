#include "cli/data_flags.h"

#include <string.h>

#include "base/path.h"
#include "cli/arguments.h"
#include "cli/memory.h"
#include "cli/path_kind.h"

/* ---- Lists ---- */

stw_flag_list stw_flag_list_make(const char *flag, int argc) {
    return (stw_flag_list){.flag = flag, .items = STW_CLI_NEW(const char *, (size_t)argc)};
}

void stw_flag_list_add_pair(struct argp_state *state, stw_flag_list *list, const char *text,
                            const char *form) {
    if (!strchr(text, '=')) STW_CLI_REFUSE(state, "%s takes %s, not '%s'", list->flag, form, text);
    list->items[list->count++] = text;
}

stw_flag_list *stw_flag_list_add_source(struct argp_state *state, stw_flag_list *list,
                                        const char *text) {
    const char *equals = strchr(text, '=');
    if (!equals || equals == text || !equals[1])
        STW_CLI_REFUSE(state, "%s takes INPUT=FILE, such as x=images.npy, not '%s'", list->flag,
                       text);
    list->items[list->count++] = text;
    return list;
}

error_t stw_cli_parse_model(int key, const char *text, struct argp_state *state,
                            stw_flag_list **open_list, const char **model) {
    /* A model's own path may hold an equals sign, as in lr=0.1/model. */
    if (key == ARGP_KEY_ARG && *open_list && strchr(text, '=') &&
        (*model || !stw_cli_exists(text))) {
        stw_flag_list_add_source(state, *open_list, text);
        return 0;
    }
    *open_list = NULL;
    return stw_cli_parse_operand(key, text, state, "MODEL", model);
}

const char *stw_cli_find_extra(const char *model, const char *name) {
    const char *base = stw_path_base(model);
    const char *path = strcmp(base, "saved_model.pb") == 0
                           ? stw_cli_format("%.*s%s", (int)(base - model), model, name)
                           : stw_cli_format("%s/%s", model, name);
    return stw_cli_exists(path) ? path : NULL;
}

/* ---- The parser ---- */

enum {
    CLASSES = STW_CLI_FIRST_KEY,
    MISSING,
    DELIMITER,
    DECIMAL,
    HEADER,
    NO_HEADER,
    EVAL_SPLIT,
    SPLIT_SEED
};

static const struct argp_option options[] = {
    {"classes", CLASSES, "INPUT[=A,B]",
     .doc = "The input's column holds class names (default order: sorted); repeatable"},
    {"missing", MISSING, "drop|nan", .doc = "Drop the rows that have gaps, or feed gaps as NaN"},
    {"delimiter", DELIMITER, "C", .doc = "What separates a CSV's cells: a character, tab or space"},
    {"decimal", DECIMAL, "C", .doc = "A CSV's decimal mark: . or ,"},
    {"header", HEADER, .doc = "Each CSV has a row of column names"},
    {"no-header", NO_HEADER, .doc = "Each CSV starts with data"},
    {"eval-split", EVAL_SPLIT, "F",
     .doc = "Hold this part of the rows, such as 0.1, out of training, and evaluate on it"},
    {"split-seed", SPLIT_SEED, "N", .doc = "Which rows those are (default 0)"},
    {0},
};

static stw_missing parse_missing(struct argp_state *state, const char *text) {
    if (strcasecmp(text, "drop") == 0) return STW_MISSING_DROP;
    if (strcasecmp(text, "nan") == 0) return STW_MISSING_NAN;
    STW_CLI_REFUSE(state, "--missing takes drop or nan, not '%s'", text);
}

static char parse_delimiter(struct argp_state *state, const char *text) {
    if (strcasecmp(text, "tab") == 0 || strcmp(text, "\\t") == 0) return '\t';
    if (strcasecmp(text, "space") == 0) return ' ';
    if (strlen(text) == 1 && !strchr("\"\r\n", *text)) return *text;
    STW_CLI_REFUSE(state, "--delimiter takes one character such as ';', or tab or space, not '%s'",
                   text);
}

static char parse_decimal(struct argp_state *state, const char *text) {
    if (strcmp(text, ".") == 0 || strcmp(text, ",") == 0) return *text;
    STW_CLI_REFUSE(state, "--decimal takes . or , and not '%s'", text);
}

static error_t parse(int key, char *text, struct argp_state *state) {
    stw_data_flags *flags = state->input;
    switch (key) {
    case ARGP_KEY_INIT: flags->classes = stw_flag_list_make("--classes", state->argc); break;
    case CLASSES: flags->classes.items[flags->classes.count++] = text; break;
    case MISSING: flags->options.missing = parse_missing(state, text); break;
    case DELIMITER: flags->options.delimiter = parse_delimiter(state, text); break;
    case DECIMAL: flags->options.decimal = parse_decimal(state, text); break;
    case HEADER: flags->options.header = STW_HEADER_YES; break;
    case NO_HEADER: flags->options.header = STW_HEADER_NO; break;
    case EVAL_SPLIT: flags->eval_split = stw_cli_fraction(state, "--eval-split", text); break;
    case SPLIT_SEED:
        flags->split_seed = stw_cli_integer(state, "--split-seed", text, 0, INT64_MAX);
        break;
    case ARGP_KEY_SUCCESS:
        if (flags->split_seed && flags->eval_split == 0)
            STW_CLI_REFUSE(state, "--split-seed needs --eval-split");
        break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

const struct argp stw_cli_data_parser = {.options = options, .parser = parse};
