/* Helpers for argp parsers. Wrong usage ends the process. */
#ifndef STW_CLI_ARGUMENTS_H
#define STW_CLI_ARGUMENTS_H

#include <argp.h>
#include <stdint.h>
#include <stdlib.h>

enum { STW_CLI_WRONG_USAGE = 2, STW_CLI_MOST_THREADS = 4096 };

/* Keys from here on have no short option. */
enum { STW_CLI_FIRST_KEY = 256 };

/* argp_error() exits by itself, which compilers cannot know. */
#define STW_CLI_REFUSE(state, ...) (argp_error((state), __VA_ARGS__), exit(STW_CLI_WRONG_USAGE))

/* Arguments reach the parser in the order that they were typed. */
void stw_cli_parse(const struct argp *parser, int argc, char **argv, void *flags);

/* Handles the keys that concern a subcommand's one positional argument, called `name`. */
error_t stw_cli_parse_operand(int key, const char *argument, struct argp_state *state,
                              const char *name, const char **out);

/* Each of these parses `text`, the value of `flag`. This one takes a whole number in a range. */
int64_t stw_cli_integer(struct argp_state *state, const char *flag, const char *text, int64_t least,
                        int64_t most);

/* A size above 0, with or without a unit such as MB or GiB. */
uint64_t stw_cli_bytes(struct argp_state *state, const char *flag, const char *text);

/* Seconds, above 0. */
double stw_cli_seconds(struct argp_state *state, const char *flag, const char *text);

/* A number above 0 and below 1. */
double stw_cli_fraction(struct argp_state *state, const char *flag, const char *text);

/* Seconds, 0 or more. It also takes Slurm's unambiguous forms: H:M:S, D-H, D-H:M and D-H:M:S. */
double stw_cli_duration(struct argp_state *state, const char *flag, const char *text);

#endif
