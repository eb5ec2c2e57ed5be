/* `inspect` gathers its findings in a JSON document, and then either dumps that or shows it as
 * text. These calls cannot fail, and what they make is always valid JSON. */
#ifndef STW_CLI_DOCUMENT_H
#define STW_CLI_DOCUMENT_H

#include <jansson.h>

#include <steward/tensor.h>

/* Has Jansson end the process when memory runs out. Call it first. */
void stw_document_set_up(void);

/* These take ownership of `value`, and return it as a borrowed pointer. */
json_t *stw_document_set(json_t *object, const char *key, json_t *value);
json_t *stw_document_add(json_t *array, json_t *value);

/* Text that is not UTF-8 has its stray bytes written as \xNN. NULL gives null. */
json_t *stw_document_text(const char *text);
json_t *stw_document_bytes(const char *data, size_t size);

/* A value that is not finite becomes the string "NaN", "Infinity" or "-Infinity". */
json_t *stw_document_number(double value);

/* {name, dtype, shape}, with null for an unknown rank or size. */
json_t *stw_document_tensor_info(const stw_tensor_info *info);

/* Prints JSON with Jansson's `flags`. A write error shows in ferror(stdout). */
void stw_document_dump(const json_t *value, size_t flags);

/* ---- As text ---- */

/* Formats a value for people, escaped for a terminal. The caller frees it with free(). */
char *stw_document_show(const json_t *value);

/* Prints "key: value" for each of `keys` that `object` has. A NULL ends the list. */
void stw_document_print_fields(const json_t *object, const char *const *keys);

/* Prints an array of objects under a title, unless it is empty. Columns without a value are left
 * out. A NULL ends the list of keys. */
void stw_document_print_table(const char *title, const json_t *rows, const char *const *keys);

#define STW_KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

#endif
