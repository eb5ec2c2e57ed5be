#include "state/pointers.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/tensor.h"

typedef struct {
    void **data;
    stw_dtype dtype;
    int rank;
    int64_t dims[STW_MAX_RANK];
    size_t *count; /* these two are for a resizable array */
    size_t *capacity;
} array;

/* The program's pointer has a type of its own, which need not alias a void pointer. */
static void *address(const array *self) {
    void *data;
    memcpy(&data, self->data, sizeof data);
    return data;
}

static void set_address(const array *self, void *data) {
    memcpy(self->data, &data, sizeof data);
}

static stw_status *attach_array(const array *fields, stw_state_collection *out) {
    array *self = malloc(sizeof *self);
    if (!self) return stw_out_of_memory();
    *self = *fields;
    out->user = self;
    out->owns_user = true;
    return NULL;
}

/* Checks the type and the shape, and that `data` is given. `*data` may be NULL. */
static stw_status *check(stw_tensor_info info, void **data) {
    if (!data) return stw_status_format(STW_INVALID_ARGUMENT, "give the address of its pointer");
    return stw_state_entry_measure(&(stw_state_entry){info, .data = data});
}

/* ---- A fixed shape ---- */

static stw_status *list_moving(void *user, stw_listing *listing) {
    const array *self = user;
    return stw_listing_add(listing, "", self->dtype, address(self), self->rank, self->dims);
}

static stw_status *list_lazy(void *self, stw_listing *listing) {
    return address(self) ? list_moving(self, listing) : NULL;
}

static stw_status *prepare_lazy(void *user, const stw_tensor_info *stored, size_t count) {
    (void)stored;
    const array *self = user;
    if (count == 0) {
        free(address(self));
        set_address(self, NULL);
    } else if (!address(self)) {
        const stw_tensor_info info = {"", self->dtype, self->rank, self->dims};
        size_t size = stw_tensor_info_size(&info);
        set_address(self, malloc(MAX(size, 1)));
        if (!address(self)) return stw_out_of_memory();
    }
    return NULL;
}

stw_status *stw_pointer_collection(stw_tensor_info info, void **data, stw_state_collection *out) {
    STW_TRY(check(info, data));
    array self = {data, info.dtype, .rank = info.rank};
    for (int i = 0; i < info.rank; i++) self.dims[i] = info.dims[i];
    *out = address(&self) ? (stw_state_collection){.list = list_moving}
                          : (stw_state_collection){.list = list_lazy, .prepare = prepare_lazy};
    return attach_array(&self, out);
}

/* ---- A length that changes ---- */

static stw_status *list_resizable(void *user, stw_listing *listing) {
    const array *self = user;
    const int64_t length = (int64_t)*self->count;
    return stw_listing_add(listing, "", self->dtype, address(self), 1, &length);
}

/* A stored tensor of the wrong type or rank is left for the restore to report. */
static stw_status *prepare_resizable(void *user, const stw_tensor_info *stored, size_t count) {
    const array *self = user;
    if (count == 0 || stored->dtype != self->dtype || stored->rank != 1) return NULL;
    size_t length = (size_t)stored->dims[0];
    if (length > *(self->capacity ? self->capacity : self->count)) {
        void *grown = reallocarray(address(self), length, stw_dtype_size(self->dtype));
        if (!grown) return stw_out_of_memory();
        set_address(self, grown);
        if (self->capacity) *self->capacity = length;
    }
    *self->count = length;
    return NULL;
}

stw_status *stw_resizable_collection(stw_dtype dtype, void **data, size_t *count, size_t *capacity,
                                     stw_state_collection *out) {
    STW_TRY(check((stw_tensor_info){.dtype = dtype}, data));
    if (!count) return stw_status_format(STW_INVALID_ARGUMENT, "give the address of its count");
    *out = (stw_state_collection){.list = list_resizable, prepare_resizable, .starts_cold = true};
    return attach_array(&(array){data, dtype, .count = count, .capacity = capacity}, out);
}
