/* What counts as a missing value, and whether one is allowed. All thread-safe. */
#ifndef STW_DATA_MISSING_H
#define STW_DATA_MISSING_H

#include "base/status.h"
#include "data/options.h"

/* Whether pandas reads the text as missing by default. That includes the empty text. */
bool stw_spells_missing(const char *text);

/* Fails, naming the flag to give, unless `missing` lets the input have a missing value. */
STW_MUST_USE stw_status *stw_check_missing(stw_missing missing, bool input_holds_nan);

#endif
