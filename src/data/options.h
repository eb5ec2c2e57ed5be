#ifndef STW_DATA_OPTIONS_H
#define STW_DATA_OPTIONS_H

typedef enum stw_header { STW_HEADER_DETECT, STW_HEADER_YES, STW_HEADER_NO } stw_header;
typedef enum stw_missing { STW_MISSING_REFUSE, STW_MISSING_DROP, STW_MISSING_NAN } stw_missing;

/* The flags that say how to read the files. Zeros are the defaults. */
typedef struct stw_data_options {
    char delimiter;      /* --delimiter; a space stands for any run of spaces */
    char decimal;        /* --decimal: '.' or ',' */
    stw_header header;   /* --header and --no-header */
    stw_missing missing; /* --missing drop and --missing nan */
} stw_data_options;

#endif
