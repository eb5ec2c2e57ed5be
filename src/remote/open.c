/* Chooses the store's implementation. It is apart from store.c, which every implementation uses. */
#include "remote/rclone.h"

static stw_store_open_fn *_Atomic replacement;

void stw_store_replace(stw_store_open_fn *open) {
    replacement = open;
}

stw_status *stw_store_open(const stw_url *url, stw_store **out) {
    *out = NULL;
    stw_store_open_fn *open = replacement;
    return open ? open(url, out) : stw_rclone_open(url, out);
}
