/* The parts of a fingerprint (ops, constants, variables, settings...), which let the error for a
 * changed model say what has changed. */
#ifndef STW_TENSORFLOW_RESUME_PARTS_H
#define STW_TENSORFLOW_RESUME_PARTS_H

#include "note.pb-c.h"
#include "tensorflow/graph.h"

typedef Stw__Fingerprint__Part stw_tf_part;

#define STW_PART(kind) STW__FINGERPRINT__PART__KIND__##kind

/* Initialise only `pool`, which owns the parts. */
typedef struct stw_tf_parts {
    stw_tf_pool *pool;
    STW_ARRAY(stw_tf_part *) list;
    stw_map by_hash;
    bool is_truncated; /* truncated: too many to store in each checkpoint */
} stw_tf_parts;

/* Adds a part, with copies of the strings, or increments the count of an equal part. */
STW_MUST_USE stw_status *stw_tf_parts_add(stw_tf_parts *parts, Stw__Fingerprint__Part__Kind kind,
                                          const char *name, const char *text, uint64_t hash);

/* Adds a Const node, with its value if that is short. */
STW_MUST_USE stw_status *stw_tf_parts_add_constant(stw_tf_parts *parts, const Stw__NodeDef *node,
                                                   uint64_t hash);

/* Moves the list into the pool, and lends it to `out`. Call it whether adding failed or not. */
STW_MUST_USE stw_status *stw_tf_parts_finish(stw_tf_parts *parts, Stw__Fingerprint *out);

/* Says how two fingerprints differ, in text from `pool`. */
STW_MUST_USE stw_status *stw_tf_describe_changes(const Stw__Fingerprint *before,
                                                 const Stw__Fingerprint *now, stw_tf_pool *pool,
                                                 const char **out);

#endif
