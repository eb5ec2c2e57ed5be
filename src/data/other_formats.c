#include "data/other_formats.h"

#include <sys/param.h>

#define OR_DATASET ", or export a tf.data dataset with the model"
#define CONVERT "save it as CSV or .npy" OR_DATASET
#define UNPACK "unpack it, or compress it with gzip instead"
#define IMAGES "save the pixels as .npy" OR_DATASET
#define ZLIB "unpack it or, if it holds TFRecords, write them with GZIP in place of ZLIB"

static const struct {
    size_t offset;
    const char *signature, *name, *advice;
} formats[] = {
    {0, "PAR1", "a Parquet file", CONVERT},
    {0, "ARROW1", "a Feather or Arrow file", CONVERT},
    {0, "FEA1", "a Feather file", CONVERT},
    {0, "\xff\xff\xff\xff", "an Arrow stream", CONVERT},
    {0, "Obj\1", "an Avro file", CONVERT},
    {0, "\x89HDF", "an HDF5 file", CONVERT},
    {0, "MATLAB ", "a MATLAB file", CONVERT},
    {0, "SQLite format 3", "an SQLite database", CONVERT},
    {0, "\x80\2", "a Python pickle", CONVERT},
    {0, "\x80\3", "a Python pickle", CONVERT},
    {0, "\x80\4", "a Python pickle", CONVERT},
    {0, "\x80\5", "a Python pickle", CONVERT},
    {0, "\xd0\xcf\x11\xe0", "an Excel or other Office file", "save it as CSV"},
    {0, "BZh", "compressed with bzip2", UNPACK},
    {0, "\3757zXZ", "compressed with xz", UNPACK},
    {0, "\x28\xb5\x2f\xfd", "compressed with zstd", UNPACK},
    {0, "\x04\x22\x4d\x18", "compressed with LZ4", UNPACK},
    {0, "\x1f\x8b", "compressed with gzip twice", "gunzip it once"},
    {0, "\x78\x01", "compressed with zlib", ZLIB},
    {0, "\x78\x5e", "compressed with zlib", ZLIB},
    {0, "\x78\x9c", "compressed with zlib", ZLIB},
    {0, "\x78\xda", "compressed with zlib", ZLIB},
    {0, "7z\xbc\xaf", "a 7-Zip archive", "unpack it"},
    {257, "ustar", "a tar archive", "unpack it, and name its files with a pattern"},
    {0, "\x89PNG", "a PNG image", IMAGES},
    {0, "\xff\xd8\xff", "a JPEG image", IMAGES},
    {0, "GIF8", "a GIF image", IMAGES},
    {0, "RIFF", "a WAV, WebP or AVI file", "save its values as .npy" OR_DATASET},
};

/* A CSV file may well start with "PAR1", but it has no control characters. */
static bool is_binary(stw_bytes file) {
    for (size_t i = 0; i < MIN(file.size, 512); i++) {
        unsigned char byte = (unsigned char)file.data[i];
        if (byte < '\t' || (byte > '\r' && byte < ' ')) return true;
    }
    return false;
}

stw_status *stw_refuse_other_formats(stw_bytes file) {
    if (!is_binary(file)) return NULL;
    for (size_t i = 0; i < STW_COUNT(formats); i++) {
        size_t offset = MIN(formats[i].offset, file.size);
        stw_bytes rest = {file.data + offset, file.size - offset};
        if (stw_starts_with(rest, formats[i].signature))
            return stw_bad_data("it is %s, which Steward does not read; %s", formats[i].name,
                                formats[i].advice);
    }
    return NULL;
}
