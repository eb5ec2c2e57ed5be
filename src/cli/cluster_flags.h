/* The flags that `steward serve` and `steward train` share. */
#ifndef STW_CLI_CLUSTER_FLAGS_H
#define STW_CLI_CLUSTER_FLAGS_H

#include <argp.h>

/* The children of a parser, whose first child input is a stw_cluster_options. */
extern const struct argp_child stw_cli_cluster_flags[];

#endif
