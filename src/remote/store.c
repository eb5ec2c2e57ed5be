#include "remote/store.h"

#include <stdlib.h>
#include <string.h>

/* ---- Listings ---- */

stw_status *stw_objects_add(stw_objects *objects, const char *name, uint64_t size) {
    STW_TRY(STW_RESERVE(objects, 1));
    stw_object *object = &objects->items[objects->count];
    STW_TRY(stw_copy_text(name, &object->name));
    object->size = size;
    objects->count++;
    return NULL;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const stw_object *)a)->name, ((const stw_object *)b)->name);
}

void stw_objects_sort(stw_objects *objects) {
    if (objects->count > 0) qsort(objects->items, objects->count, sizeof(stw_object), by_name);
}

const stw_object *stw_objects_find(const stw_objects *objects, const char *name) {
    if (objects->count == 0) return NULL;
    return bsearch(&(stw_object){.name = (char *)name}, objects->items, objects->count,
                   sizeof(stw_object), by_name);
}

void stw_objects_free(stw_objects *objects) {
    for (size_t i = 0; i < objects->count; i++) free(objects->items[i].name);
    free(objects->items);
    *objects = (stw_objects){0};
}

/* ---- The store ---- */

void stw_store_close(stw_store *store) {
    if (store) store->operations->close(store);
}

stw_status *stw_store_list(stw_store *store, const char *folder, stw_objects *out) {
    STW_TRY(store->operations->list(store, folder, out));
    stw_objects_sort(out);
    return NULL;
}
