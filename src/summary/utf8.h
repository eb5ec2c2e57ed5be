/* TensorBoard cannot parse an event with a string that is not UTF-8, so none may reach a file. */
#ifndef STW_SUMMARY_UTF8_H
#define STW_SUMMARY_UTF8_H

#include "base/status.h"

/* Refuses `text` unless it is UTF-8 or NULL. `what` names it in the error, as in "a tag". */
STW_MUST_USE stw_status *stw_utf8_check(const char *what, const char *text);

/* Also refuses a name that is empty or NULL. */
STW_MUST_USE stw_status *stw_utf8_check_name(const char *what, const char *name);

/* Puts a question mark over each byte that is not UTF-8. */
void stw_utf8_repair(char *text);

#endif
