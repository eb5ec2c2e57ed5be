/* The sorted table that a bundle's index is, in LevelDB's layout:
 *
 *   table   = data block ..., meta block, index block, footer
 *   block   = contents, compression (1 byte), masked CRC-32C of both (4)
 *   contents = row ..., offsets of the rows with a whole key (4 each), their count (4)
 *   row     = bytes shared with the previous key, bytes added, value size (varints), added, value
 *   footer  = handles of the meta and index blocks, padded to 40 bytes, magic (8)
 *   handle  = offset, size of the contents (varints)
 *
 * The index block's values are the data blocks' handles. */
#ifndef STW_FORMAT_TABLE_H
#define STW_FORMAT_TABLE_H

#include <steward/tensor.h>

#include "base/fs.h"
#include "base/map.h"

#define STW_TABLE_MAGIC UINT64_C(0xdb4775248b80fb57)
#define STW_TABLE_FOOTER_SIZE 48
#define STW_TABLE_TRAILER_SIZE 5
#define STW_TABLE_BLOCK_LIMIT ((size_t)128 << 20)

/* Whether the file ends as a table does. */
STW_MUST_USE stw_status *stw_table_recognise(const stw_file *file, bool *out);

/* Borrows the key and the value for the call. */
typedef stw_status *stw_table_visitor(void *user, stw_bytes key, stw_bytes value);

/* Visits every row in order, each after its block is verified, until an error. */
STW_MUST_USE stw_status *stw_table_read(const stw_file *file, stw_table_visitor *visit, void *user);

typedef struct stw_table_writer stw_table_writer;

/* Starts a table in a new file. */
STW_MUST_USE stw_status *stw_table_writer_create(const char *path, stw_table_writer **out);

/* Keys must come in rising order, by stw_key_compare(). */
STW_MUST_USE stw_status *stw_table_writer_add(stw_table_writer *writer, stw_bytes key,
                                              stw_bytes value);

/* Takes the writer and `outcome`. Completes the file if that is NULL, and removes it on any error.
 * Does not sync it. */
STW_MUST_USE stw_status *stw_table_writer_finish(stw_table_writer *writer, stw_status *outcome);

#endif
