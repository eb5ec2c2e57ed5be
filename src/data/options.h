/* What the user asks of a dataset. */
#ifndef STW_DATA_OPTIONS_H
#define STW_DATA_OPTIONS_H

#include <steward/tensor.h>

typedef struct stw_data_input {
    stw_tensor_info info; /* the model's input; its first axis is the batch */
    /* What the user typed after INPUT=, such as "part-*.csv:age-rooms". The rows of these sources
     * follow one another. */
    const char *const *sources;
    size_t source_count;
    /* The source is one column of class names. The input gets each name's index, or a one-hot row
     * if its rows have several values. With no `classes`, they are the distinct names, sorted. */
    bool has_classes;
    const char *const *classes;
    size_t class_count;
} stw_data_input;

typedef enum stw_header { STW_HEADER_DETECT, STW_HEADER_YES, STW_HEADER_NO } stw_header;
typedef enum stw_missing { STW_MISSING_REFUSE, STW_MISSING_DROP, STW_MISSING_NAN } stw_missing;

/* The flags that say how to read the files. Zeros are the defaults. */
typedef struct stw_data_options {
    char delimiter;      /* --delimiter; a space stands for any run of spaces */
    char decimal;        /* --decimal: '.' or ',' */
    stw_header header;   /* --header and --no-header */
    stw_missing missing; /* --missing drop and --missing nan */
    bool counts_rows;    /* a row of empty cells among the data must not be passed over */
} stw_data_options;

#endif
