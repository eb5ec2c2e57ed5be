/* Reads the files of one input, each with the reader for its format. */
#ifndef STW_DATA_SOURCE_H
#define STW_DATA_SOURCE_H

#include "data/array.h"
#include "data/files.h"

/* Fills and checks one array for each file; some may have no rows. Free them after a failure too.
 * `mappings` counts the files that a dataset keeps mapped. Thread-safe. */
STW_MUST_USE stw_status *stw_read_files(const stw_data_files *files, const stw_data_target *target,
                                        size_t *mappings, stw_array *arrays);

#endif
