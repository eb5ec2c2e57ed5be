/* Restores a whole model without its restore op, if that op only assigns variables. This is faster:
 * Steward reads on all cores, into huge pages, and with a faster checksum. */
#ifndef STW_TENSORFLOW_LOADER_H
#define STW_TENSORFLOW_LOADER_H

#include "tensorflow/saver.h"

/* Starts as {0}, which loads nothing. */
typedef struct stw_tf_loader {
    STW_ARRAY(stw_tf_saved) entries; /* first those with a variable; the others are only verified */
    size_t variable_count;
    size_t size;
} stw_tf_loader;

/* `saver` must cover every variable that has a key. Leaves `loader` empty unless it can replace the
 * saver's restore op. */
STW_MUST_USE stw_status *stw_tf_loader_plan(stw_tf_loader *loader, const stw_tf_model *model,
                                            const stw_tf_saver *saver);

/* Changes no variable until everything has been read. `out_is_done` is false if the caller must run
 * the restore op instead. Takes the model's mutex itself. */
STW_MUST_USE stw_status *stw_tf_loader_run(const stw_tf_loader *loader, stw_tf_model *model,
                                           stw_session *session, const char *prefix,
                                           bool *out_is_done);

void stw_tf_loader_free(stw_tf_loader *loader);

#endif
