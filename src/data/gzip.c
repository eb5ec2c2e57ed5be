#include "data/gzip.h"

#include <isa-l/igzip_lib.h>
#include <stdlib.h>
#include <sys/param.h>

#include "data/room.h"

enum { CHUNK = 256 << 10 };

typedef struct {
    struct inflate_state state;
    uint8_t scratch[CHUNK];
} inflater;

static stw_status *damaged(const char *how) {
    return stw_status_format(STW_DATA_LOSS, "its gzip data is %s", how);
}

/* Without `out`, the bytes are only counted. */
static stw_status *inflate_members(inflater *work, stw_bytes file, size_t limit, uint8_t *out,
                                   size_t *count) {
    struct inflate_state *state = &work->state;
    for (size_t offset = 0; *count < limit;) {
        size_t given = MIN(file.size - offset, UINT32_MAX), room = MIN(limit - *count, CHUNK);
        state->crc_flag = ISAL_GZIP;
        state->next_in = (uint8_t *)file.data + offset;
        state->avail_in = (uint32_t)given;
        state->next_out = out ? out + *count : work->scratch;
        state->avail_out = (uint32_t)room;
        if (isal_inflate(state) != ISAL_DECOMP_OK) return damaged("corrupt");
        offset += given - state->avail_in;
        *count += room - state->avail_out;
        if (state->block_state == ISAL_BLOCK_FINISH) {
            if (offset == file.size) break;
            isal_inflate_reset(state);
        } else if (state->avail_in == given && state->avail_out == room) {
            return damaged("truncated");
        }
    }
    return NULL;
}

static stw_status *inflate_file(stw_bytes file, size_t limit, uint8_t *out, size_t *out_count) {
    *out_count = 0;
    inflater *work = malloc(sizeof *work);
    if (!work) return stw_out_of_memory();
    isal_inflate_init(&work->state);
    stw_status *status = inflate_members(work, file, limit, out, out_count);
    free(work);
    return status;
}

stw_status *stw_gzip_measure(stw_bytes file, size_t limit, size_t *out_size) {
    return inflate_file(file, limit, NULL, out_size);
}

stw_status *stw_gzip_unpack(stw_bytes file, size_t limit, stw_buffer *out) {
    out->count = 0;
    STW_TRY(stw_data_check_room(limit));
    STW_TRY(stw_buffer_reserve(out, limit));
    return inflate_file(file, limit, out->items, &out->count);
}
