/* NumPy's .npz: a zip archive of .npy files. */
#include <stdlib.h>
#include <string.h>
#include <zip.h>

#include "data/array.h"
#include "data/room.h"

static stw_status *damaged(const char *cause) {
    return stw_status_format(STW_DATA_LOSS, "the archive is truncated or corrupt (%s)", cause);
}

static stw_status *open_archive(stw_bytes file, zip_t **out) {
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t *source = zip_source_buffer_create(file.data, file.size, 0, &error);
    *out = source ? zip_open_from_source(source, ZIP_RDONLY, &error) : NULL;
    stw_status *status = *out ? NULL : damaged(zip_error_strerror(&error));
    if (status) zip_source_free(source);
    zip_error_fini(&error);
    return status;
}

static stw_status *find_member(zip_t *archive, const char *member, zip_uint64_t *out) {
    stw_phrase names = {0};
    size_t matches = 0;
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); i++) {
        const char *entry = zip_get_name(archive, (zip_uint64_t)i, 0);
        if (!entry || !stw_ends_with(entry, ".npy")) continue;
        char *name = strndup(entry, strlen(entry) - strlen(".npy"));
        if (!name) return stw_out_of_memory();
        stw_list_name(&names, name);
        if (!member || strcmp(member, name) == 0 || strcmp(member, entry) == 0) {
            *out = (zip_uint64_t)i;
            matches++;
        }
        free(name);
    }
    if (matches == 1) return NULL;
    if (!names.text[0])
        return stw_bad_data("it is a zip archive with no .npy array in it; unpack it or, if it is "
                            "a spreadsheet, save it as CSV");
    if (matches > 1)
        return stw_bad_data("it has several members, so name one as FILE:MEMBER: %s", names.text);
    return stw_bad_data("it has no member %s; its members are %s", stw_quote(member).text,
                        names.text);
}

static stw_status *unpack(zip_t *archive, zip_uint64_t index, size_t packed, stw_buffer *out) {
    zip_stat_t entry;
    if (zip_stat_index(archive, index, 0, &entry) != 0) return damaged(zip_strerror(archive));
    STW_TRY(stw_check_unpacked_size(entry.size, packed));
    STW_TRY(stw_data_check_room(entry.size));
    STW_TRY(stw_buffer_reserve(out, entry.size + 1));
    zip_file_t *member = zip_fopen_index(archive, index, 0);
    if (!member) return damaged(zip_strerror(archive));

    /* Only a read at the end compares the checksum, so there is room for one byte too many. */
    zip_int64_t count;
    while ((count = zip_fread(member, (char *)out->items + out->count,
                              entry.size + 1 - out->count)) > 0)
        out->count += (size_t)count;
    stw_status *status = NULL;
    if (count < 0 || out->count != entry.size)
        status = damaged(count < 0 ? zip_file_strerror(member) : "a member has the wrong size");
    (void)zip_fclose(member); /* it only repeats a read's error */
    return status;
}

stw_status *stw_read_npz(stw_bytes file, const char *member, stw_array *array) {
    zip_t *archive;
    STW_TRY(open_archive(file, &archive));
    zip_uint64_t index = 0;
    stw_status *status = find_member(archive, member, &index);
    if (!status) status = unpack(archive, index, file.size, &array->unpacked);
    zip_discard(archive);
    STW_TRY(status);
    return stw_read_npy(stw_buffer_bytes(&array->unpacked), array);
}
