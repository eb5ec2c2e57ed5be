/* Chooses tensors by patterns of their names, and renames them. */
#ifndef STW_FORMAT_SELECTION_H
#define STW_FORMAT_SELECTION_H

#include <steward/bundle.h>

#include "base/memory.h"

/* Both are borrowed. */
typedef struct stw_selected {
    const char *name;
    const stw_tensor_info *info; /* with the name that its source has for it */
} stw_selected;

/* Starts as {0}. Its owner frees `items`. */
typedef STW_ARRAY(stw_selected) stw_selection;

/* As in stw_safetensors_options. */
typedef struct stw_name_filter {
    const char *const *include;
    size_t include_count;
    const char *const *exclude;
    size_t exclude_count;
    const char *strip_prefix;
} stw_name_filter;

/* From any options that have these fields. */
#define STW_NAME_FILTER(options)                                                                   \
    ((stw_name_filter){(options)->include, (options)->include_count, (options)->exclude,           \
                       (options)->exclude_count, (options)->strip_prefix})

/* Whether the filter has any pattern or prefix. */
STW_SHARED bool stw_name_filter_is_given(stw_name_filter filter);

STW_SHARED STW_MUST_USE stw_status *stw_selection_add(stw_selection *selection, const char *name,
                                                      const stw_tensor_info *info);

/* Adds each entry under its own name. */
STW_SHARED STW_MUST_USE stw_status *stw_selection_add_bundle(stw_selection *selection,
                                                             const stw_bundle *bundle);

/* Drops, renames and sorts. It refuses a pattern or a prefix that matches nothing, which is most
 * likely mistyped, and two tensors of one name. */
STW_SHARED STW_MUST_USE stw_status *stw_selection_filter(stw_selection *selection,
                                                         stw_name_filter filter);

/* Only for a filtered selection. Returns NULL if no tensor has that name. */
const stw_tensor_info *stw_selection_find(const stw_selection *selection, const char *name);

#endif
