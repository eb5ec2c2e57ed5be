/* A copier is a device with a queue open for Steward's copies. The thread rules are those of
 * <steward/device.h>. */
#ifndef STW_STATE_COPIER_H
#define STW_STATE_COPIER_H

#include <steward/device.h>

#include "base/memory.h"
#include "format/bundle.h"

typedef struct stw_copier {
    stw_device device;
    void *handle;
    char *window; /* pinned staging memory; NULL until it is needed */
    size_t window_size;
    bool is_window_pinned;
    bool has_failed_to_pin;
} stw_copier;

/* It starts as {0}. */
typedef STW_ARRAY(stw_copier *) stw_copiers;

/* Lends the copier of `device`, and opens it the first time. */
STW_MUST_USE stw_status *stw_copiers_find(stw_copiers *self, const stw_device *device,
                                          stw_copier **out);

/* Every fence must have been awaited, and all memory but the windows unpinned. */
void stw_copiers_close(stw_copiers *self);

/* Returns true if the memory was pinned, and so must be unpinned later. Copies work either way, so
 * a failure is only a warning. */
bool stw_copier_pin(stw_copier *self, void *host, size_t size);
void stw_copier_unpin(const stw_copier *self, void *host);

/* Allocates the window, unless it exists. */
STW_MUST_USE stw_status *stw_copier_open_window(stw_copier *self, size_t size);

/* Some bytes on a device. */
typedef struct stw_device_range {
    stw_copier *copier; /* NULL for none */
    void *buffer;
    size_t offset;
} stw_device_range;

/* These stream bytes through the window, after the work that the program has queued so far, and
 * return when the device is done. A write gets its bytes from `scan`, in any order. */
STW_MUST_USE stw_status *stw_device_read(stw_device_range from, size_t size,
                                         stw_chunk_visitor *visit, void *user);
STW_MUST_USE stw_status *stw_device_write(stw_device_range to, stw_chunk_scanner *scan, void *user);

#endif
