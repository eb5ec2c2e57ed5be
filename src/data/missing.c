#include "data/missing.h"

#include <string.h>

#include "data/text.h"

bool stw_spells_missing(const char *text) {
    static const char *const spellings[] = {
        "",     "NA",     "N/A",     "n/a",     "NaN",      "nan",      "-NaN",
        "-nan", "NULL",   "null",    "None",    "<NA>",     "#N/A N/A", "#N/A",
        "#NA",  "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN",
    };
    for (size_t i = 0; i < STW_COUNT(spellings); i++)
        if (text[0] == spellings[i][0] && strcmp(text, spellings[i]) == 0) return true;
    return false;
}

stw_status *stw_check_missing(stw_missing missing, bool input_holds_nan) {
    if (missing == STW_MISSING_DROP || (missing == STW_MISSING_NAN && input_holds_nan)) return NULL;
    return stw_bad_data("the value is missing; give --missing drop to leave out such rows%s",
                        input_holds_nan ? ", or --missing nan to pass NaN to the model"
                                        : " (--missing nan is only for numbers in a float input)");
}
