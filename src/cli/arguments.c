#include "cli/arguments.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include <steward/log.h>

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

double stw_cli_seconds(struct argp_state *state, const char *flag, const char *text) {
    char *end;
    double value = strtod(text, &end);
    if (*end || !isfinite(value) || value <= 0)
        STW_CLI_REFUSE(state, "%s takes a number of seconds above 0, not '%s'", flag, text);
    return value;
}
