/* The flags that say where the data is and how to read it, for train, evaluate and predict. */
#ifndef STW_CLI_DATA_FLAGS_H
#define STW_CLI_DATA_FLAGS_H

#include <argp.h>

#include "data/dataset.h"

/* The values of a flag that may be repeated. */
typedef struct stw_flag_list {
    const char *flag;
    const char **items;
    size_t count;
} stw_flag_list;

/* Returns an empty list with room for all `argc` arguments. */
stw_flag_list stw_flag_list_make(const char *flag, int argc);

/* Adds `text`, which must have the `form` A=B. */
void stw_flag_list_add_pair(struct argp_state *state, stw_flag_list *list, const char *text,
                            const char *form);

/* Adds an INPUT=FILE, and returns the list. */
stw_flag_list *stw_flag_list_add_source(struct argp_state *state, stw_flag_list *list,
                                        const char *text);

/* For a parser's default case. Takes MODEL, or a further INPUT=FILE for `*open_list`. That is the
 * list which the previous argument was added to, or NULL. */
error_t stw_cli_parse_model(int key, const char *text, struct argp_state *state,
                            stw_flag_list **open_list, const char **model);

typedef struct stw_data_flags {
    stw_data_options options;
    stw_flag_list classes; /* each is INPUT or INPUT=A,B,C */
    double eval_split;     /* 0 for none */
    int64_t split_seed;
} stw_data_flags;

/* A child parser, whose input is a stw_data_flags. */
extern const struct argp stw_cli_data_parser;

#define STW_CLI_DATA_FLAGS                                                                         \
    { &stw_cli_data_parser, .header = "Reading the files:", .group = 9 }

/* Returns the path of the file `name`, one of those in tensorflow/extras.h, within a SavedModel.
 * Returns NULL if the model has no such file. */
const char *stw_cli_find_extra(const char *model, const char *name);

#endif
