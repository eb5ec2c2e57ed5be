#include "cli/arguments.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include <steward/log.h>

#include "cli/memory.h"

void stw_cli_parse(const struct argp *parser, int argc, char **argv, void *flags) {
    error_t error = argp_parse(parser, argc, argv, ARGP_IN_ORDER, NULL, flags);
    if (!error) return;
    stw_log(STW_LOG_ERROR, "cannot read the arguments: %s", strerror(error));
    exit(EXIT_FAILURE);
}

error_t stw_cli_parse_operand(int key, const char *argument, struct argp_state *state,
                              const char *name, const char **out) {
    if (key == ARGP_KEY_END && !(*out && **out)) STW_CLI_REFUSE(state, "%s is missing", name);
    if (key != ARGP_KEY_ARG) return ARGP_ERR_UNKNOWN;
    if (*out) STW_CLI_REFUSE(state, "give one %s, not both '%s' and '%s'", name, *out, argument);
    *out = argument;
    return 0;
}

int64_t stw_cli_integer(struct argp_state *state, const char *flag, const char *text, int64_t least,
                        int64_t most) {
    char *end;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (end == text || *end || value < least)
        STW_CLI_REFUSE(state, "%s takes a whole number of %" PRId64 " or more, not '%s'", flag,
                       least, text);
    if (errno || value > most)
        STW_CLI_REFUSE(state, "%s can be at most %" PRId64 ", not %s", flag, most, text);
    return value;
}

uint64_t stw_cli_bytes(struct argp_state *state, const char *flag, const char *text) {
    static const struct {
        const char *name;
        double bytes;
    } units[] = {{"", 1},         {"KB", 1e3},     {"MB", 1e6},    {"GB", 1e9},
                 {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}};
    char *unit;
    double number = strtod(text, &unit);
    for (size_t i = 0; i < STW_CLI_COUNT(units); i++) {
        double bytes = round(number * units[i].bytes);
        if (strcasecmp(unit, units[i].name) == 0 && bytes >= 1 && bytes < 0x1p63)
            return (uint64_t)bytes;
    }
    STW_CLI_REFUSE(state, "%s takes a size such as 4096, 500MB or 2GiB, not '%s'", flag, text);
}

double stw_cli_seconds(struct argp_state *state, const char *flag, const char *text) {
    char *end;
    double value = strtod(text, &end);
    if (*end || !isfinite(value) || value <= 0)
        STW_CLI_REFUSE(state, "%s takes a number of seconds above 0, not '%s'", flag, text);
    return value;
}

double stw_cli_fraction(struct argp_state *state, const char *flag, const char *text) {
    char *end;
    double value = strtod(text, &end);
    if (*end || !(value > 0 && value < 1))
        STW_CLI_REFUSE(state, "%s takes a number between 0 and 1, such as 0.1, not '%s'", flag,
                       text);
    return value;
}

/* Reads whole numbers with `separators` between them, the first in `units[0]` seconds. Returns NaN
 * if the text has another form. */
static double read_fields(const char *text, const char *separators, const double *units) {
    for (double total = 0; isdigit((unsigned char)*text); separators++, units++) {
        char *end;
        total += (double)strtoull(text, &end, 10) * *units;
        if (*end != *separators) break;
        if (!*end) return total;
        text = end + 1;
    }
    return NAN;
}

double stw_cli_duration(struct argp_state *state, const char *flag, const char *text) {
    static const double units[] = {86400, 3600, 60, 1};
    static const char *const with_days[] = {"-", "-:", "-::"};
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end) value = read_fields(text, "::", &units[1]);
    for (size_t i = 0; isnan(value) && i < STW_CLI_COUNT(with_days); i++)
        value = read_fields(text, with_days[i], units);
    if (!isfinite(value) || value < 0)
        STW_CLI_REFUSE(
            state,
            "%s takes seconds, HOURS:MINUTES:SECONDS or DAYS-HOURS[:MINUTES[:SECONDS]], not '%s'",
            flag, text);
    return value;
}
