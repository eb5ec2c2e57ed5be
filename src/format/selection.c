#include "format/selection.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/options.h"

bool stw_name_filter_is_given(stw_name_filter filter) {
    return filter.include_count > 0 || filter.exclude_count > 0 ||
           stw_is_given(filter.strip_prefix);
}

stw_status *stw_selection_add(stw_selection *selection, const char *name,
                              const stw_tensor_info *info) {
    STW_TRY(STW_RESERVE(selection, 1));
    selection->items[selection->count++] = (stw_selected){name, info};
    return NULL;
}

stw_status *stw_selection_add_bundle(stw_selection *selection, const stw_bundle *bundle) {
    const stw_tensor_info *info;
    for (size_t i = 0; (info = stw_bundle_entry(bundle, i)); i++)
        STW_TRY(stw_selection_add(selection, info->name, info));
    return NULL;
}

/* ---- Patterns ---- */

/* A name such as "w[0]" would not match itself as a pattern. */
static bool matches_any(const char *const *patterns, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(patterns[i], name) == 0 || fnmatch(patterns[i], name, 0) == 0) return true;
    return false;
}

static stw_status *check_patterns(const stw_selection *selection, const char *const *patterns,
                                  size_t count) {
    for (size_t i = 0; i < count; i++) {
        bool is_used = false;
        for (size_t j = 0; !is_used && j < selection->count; j++)
            is_used = matches_any(&patterns[i], 1, selection->items[j].name);
        if (!is_used)
            return stw_status_format(STW_INVALID_ARGUMENT,
                                     "no tensor matches '%s': a pattern covers a whole name, such "
                                     "as '%s', before any prefix is stripped",
                                     patterns[i], selection->items[0].name);
    }
    return NULL;
}

static void drop_unwanted(stw_selection *selection, stw_name_filter filter) {
    size_t kept = 0;
    for (size_t i = 0; i < selection->count; i++) {
        const char *name = selection->items[i].name;
        if ((!filter.include_count || matches_any(filter.include, filter.include_count, name)) &&
            !matches_any(filter.exclude, filter.exclude_count, name))
            selection->items[kept++] = selection->items[i];
    }
    selection->count = kept;
}

/* ---- Names ---- */

static stw_status *strip(stw_selection *selection, const char *prefix) {
    size_t length = strlen(prefix);
    bool is_used = false;
    for (stw_selected *it = selection->items; it < selection->items + selection->count; it++) {
        if (strncmp(it->name, prefix, length) != 0) continue;
        if (!it->name[length])
            return stw_status_format(STW_INVALID_ARGUMENT,
                                     "stripping '%s' leaves that tensor no name: exclude it",
                                     prefix);
        it->name += length;
        is_used = true;
    }
    if (is_used) return NULL;
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "no chosen tensor starts with '%s', the prefix to strip; one is '%s'",
                             prefix, selection->items[0].name);
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const stw_selected *)a)->name, ((const stw_selected *)b)->name);
}

static stw_status *sort_unique(stw_selection *selection) {
    qsort(selection->items, selection->count, sizeof(stw_selected), by_name);
    for (stw_selected *it = selection->items + 1; it < selection->items + selection->count; it++)
        if (by_name(it - 1, it) == 0)
            return stw_status_format(STW_INVALID_ARGUMENT,
                                     "'%s' and '%s' would both be named '%s': leave one out, or "
                                     "keep their names apart",
                                     it[-1].info->name, it->info->name, it->name);
    return NULL;
}

stw_status *stw_selection_filter(stw_selection *selection, stw_name_filter filter) {
    if (selection->count == 0) return NULL;
    STW_TRY(check_patterns(selection, filter.include, filter.include_count));
    STW_TRY(check_patterns(selection, filter.exclude, filter.exclude_count));
    drop_unwanted(selection, filter);
    if (selection->count == 0)
        return stw_status_format(STW_INVALID_ARGUMENT, "the patterns exclude every tensor");
    if (stw_is_given(filter.strip_prefix)) STW_TRY(strip(selection, filter.strip_prefix));
    return sort_unique(selection);
}

const stw_tensor_info *stw_selection_find(const stw_selection *selection, const char *name) {
    if (selection->count == 0) return NULL;
    const stw_selected *found = bsearch(&(stw_selected){.name = name}, selection->items,
                                        selection->count, sizeof(stw_selected), by_name);
    return found ? found->info : NULL;
}
