/* Steward's own files in a SavedModel, and its own state in a checkpoint of one.
 * docs/run-directory.md has their formats. */
#ifndef STW_TENSORFLOW_EXTRAS_H
#define STW_TENSORFLOW_EXTRAS_H

#include "format/python_names.h"

#define STW_EXTRAS "assets.extra/steward"
#define STW_TRAIN_DATA_FILE STW_EXTRAS "/train_data.pb"
#define STW_EVAL_DATA_FILE STW_EXTRAS "/eval_data.pb"
#define STW_LABELS_FILE STW_EXTRAS "/labels.json"
#define STW_CLASSES_FILE STW_EXTRAS "/classes.json"
#define STW_COLUMNS_FILE STW_EXTRAS "/columns.json"

/* The names, before their checksum suffix, of the tracked state with the same JSON as those two. */
#define STW_CLASSES_STATE "steward/train/classes/"
#define STW_COLUMNS_STATE "steward/train/columns/"

#endif
