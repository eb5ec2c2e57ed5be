#include "checkpoint/difference.h"

#include <math.h>
#include <string.h>

#include "base/tensor.h"
#include "checkpoint/checkpoint.h"
#include "format/crc32c.h"
#include "format/python_names.h"
#include "state/restore.h"

/* ---- Elements ---- */

static bool are_equal(const stw_tensor *a, const stw_tensor *b, size_t index) {
    size_t size = stw_dtype_size(stw_tensor_dtype(a));
    if (stw_tensor_dtype(a) != STW_STRING)
        return memcmp((const char *)stw_tensor_data(a) + index * size,
                      (const char *)stw_tensor_data(b) + index * size, size) == 0;
    const stw_bytes *x = stw_tensor_data(a), *y = stw_tensor_data(b);
    return x[index].size == y[index].size &&
           memcmp(x[index].data, y[index].data, x[index].size) == 0;
}

/* hypot() would be the one function that needs glibc 2.35, and shut the wheel out of RHEL 9. */
static double length(double x, double y) {
    return (double)hypotl(x, y);
}

/* Neighbouring 64-bit integers may round to one double, so they are subtracted first. */
static double distance(const stw_tensor *a, const stw_tensor *b, size_t i) {
    const void *x = stw_tensor_data(a), *y = stw_tensor_data(b);
    stw_dtype dtype = stw_tensor_dtype(a);
    if (dtype == STW_INT64 || dtype == STW_UINT64) {
        uint64_t sign = dtype == STW_INT64 ? UINT64_C(1) << 63 : 0;
        uint64_t p = ((const uint64_t *)x)[i] ^ sign, q = ((const uint64_t *)y)[i] ^ sign;
        return (double)(p > q ? p - q : q - p);
    }
    double p = stw_tensor_number(a, i), q = stw_tensor_number(b, i);
    double real = isnan(p) && isnan(q) ? 0 : fabs(p - q);
    if (dtype == STW_COMPLEX64)
        return length(real, (double)((const float *)x)[2 * i + 1] - ((const float *)y)[2 * i + 1]);
    if (dtype == STW_COMPLEX128)
        return length(real, ((const double *)x)[2 * i + 1] - ((const double *)y)[2 * i + 1]);
    return real;
}

static void measure(const stw_tensor *a, const stw_tensor *b, stw_difference *out) {
    out->count = stw_tensor_count(a);
    out->is_numeric = stw_tensor_dtype(a) != STW_STRING;
    if (out->count == 0 || (out->is_numeric && memcmp(stw_tensor_data(a), stw_tensor_data(b),
                                                      stw_tensor_byte_size(a)) == 0))
        return;
    for (size_t i = 0; i < out->count; i++) {
        if (are_equal(a, b, i)) continue;
        double apart = out->is_numeric ? distance(a, b, i) : 0;
        if (out->differing++ == 0 || apart > out->largest ||
            (isnan(apart) && !isnan(out->largest))) {
            out->largest = apart;
            out->largest_at = i;
        }
    }
}

/* ---- Entries ---- */

static void conclude(stw_comparison *self, const stw_difference *difference) {
    self->entries++;
    if (difference->are_alike && difference->differing == 0) return;
    self->differing++;
    self->on_difference(self->user, difference);
}

static stw_status *compare_values(const stw_bundle *a, const stw_bundle *b, stw_difference *out) {
    if (stw_dtype_size(out->infos[0]->dtype) == 0) {
        bool is_equal = false;
        STW_TRY(stw_bundle_entry_equal(a, b, out->name, &is_equal));
        out->differing = !is_equal;
        return NULL;
    }
    stw_tensor *x = NULL, *y = NULL;
    stw_status *status = stw_bundle_read(a, out->name, &x);
    if (!status) status = stw_bundle_read(b, out->name, &y);
    if (!status) measure(x, y, out);
    stw_tensor_destroy(x);
    stw_tensor_destroy(y);
    return status;
}

static stw_status *compare_tensors(stw_comparison *self, const stw_bundle *a, const stw_bundle *b) {
    const stw_tensor_info *info;
    for (size_t i = 0; (info = stw_bundle_entry(a, i)); i++) {
        if (stw_differs_in_equal_runs(info->name)) continue;
        const stw_tensor_info *other = stw_bundle_find(b, info->name);
        stw_difference difference = {info->name, .infos = {info, other}};
        difference.are_alike = other && info->dtype == other->dtype && stw_shape_fits(info, other);
        if (difference.are_alike) STW_TRY(compare_values(a, b, &difference));
        conclude(self, &difference);
    }
    for (size_t i = 0; (info = stw_bundle_entry(b, i)); i++)
        if (!stw_bundle_find(a, info->name) && !stw_differs_in_equal_runs(info->name))
            conclude(self, &(stw_difference){info->name, .infos = {NULL, info}});
    return NULL;
}

/* ---- The notes ---- */

static void compare_bytes(stw_comparison *self, const char *name, const Stw__Note *a,
                          const Stw__Note *b) {
    if (stw_is_own_state(name)) return;
    const ProtobufCBinaryData *bytes[] = {stw_note_find_state(a, name),
                                          stw_note_find_state(b, name)};
    int64_t sizes[2];
    stw_tensor_info infos[2];
    for (int i = 0; i < 2; i++) {
        sizes[i] = bytes[i] ? (int64_t)bytes[i]->len : -1;
        infos[i] = (stw_tensor_info){name, STW_UINT8, 1, &sizes[i]};
    }
    stw_difference difference = {name,
                                 {bytes[0] ? &infos[0] : NULL, bytes[1] ? &infos[1] : NULL},
                                 .are_alike = bytes[0] && bytes[1] && sizes[0] == sizes[1]};
    for (size_t i = 0; difference.are_alike && i < bytes[0]->len; i++, difference.count++)
        if (bytes[0]->data[i] != bytes[1]->data[i] && difference.differing++ == 0)
            difference.largest_at = i;
    conclude(self, &difference);
}

static void compare_notes(stw_comparison *self, const Stw__Note *a, const Stw__Note *b) {
    for (size_t i = 0; i < a->n_state; i++) compare_bytes(self, a->state[i]->name, a, b);
    for (size_t i = 0; i < b->n_state; i++)
        if (!stw_note_find_state(a, b->state[i]->name))
            compare_bytes(self, b->state[i]->name, a, b);
}

stw_status *stw_checkpoints_compare(const char *const prefixes[2], stw_comparison *comparison) {
    stw_checkpoint a = {0}, b = {0};
    stw_status *status = stw_checkpoint_open_weights(prefixes[0], &a);
    if (!status) status = stw_checkpoint_open_weights(prefixes[1], &b);
    if (!status) status = compare_tensors(comparison, a.bundle, b.bundle);
    if (!status) compare_notes(comparison, a.note, b.note);
    comparison->steps[0] = a.step;
    comparison->steps[1] = b.step;
    stw_checkpoint_close(&a);
    stw_checkpoint_close(&b);
    return status;
}

/* ---- Checksums ---- */

static stw_status *visit_checksums(const stw_checkpoint *checkpoint, stw_checksum_fn *visit,
                                   void *user) {
    const stw_tensor_info *info;
    for (size_t i = 0; (info = stw_bundle_entry(checkpoint->bundle, i)); i++) {
        if (info->dtype == STW_VARIANT) continue; /* an iterator's prefetch buffer varies */
        if (stw_differs_in_equal_runs(info->name)) continue;
        uint32_t checksum = 0;
        STW_TRY(stw_bundle_entry_checksum(checkpoint->bundle, info->name, &checksum));
        STW_TRY(visit(user, info->name, checksum));
    }
    for (size_t i = 0; i < checkpoint->note->n_state; i++) {
        const Stw__Note__State *entry = checkpoint->note->state[i];
        if (!stw_is_own_state(entry->name))
            STW_TRY(visit(user, entry->name, stw_crc32c(0, entry->value.data, entry->value.len)));
    }
    return NULL;
}

stw_status *stw_checkpoint_checksums(const char *prefix, stw_checksum_fn *visit, void *user) {
    stw_checkpoint checkpoint;
    stw_status *status = stw_checkpoint_open(prefix, &checkpoint);
    if (!status) status = visit_checksums(&checkpoint, visit, user);
    stw_checkpoint_close(&checkpoint);
    return status;
}
