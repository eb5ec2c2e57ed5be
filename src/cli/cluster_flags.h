/* The flags that `steward serve` and `steward train` share. */
#ifndef STW_CLI_CLUSTER_FLAGS_H
#define STW_CLI_CLUSTER_FLAGS_H

#include <argp.h>

/* A child parser, whose input is a stw_cluster_options. */
extern const struct argp stw_cli_cluster_parser;

#define STW_CLI_CLUSTER_FLAGS                                                                      \
    { &stw_cli_cluster_parser, .header = "In the cluster that TF_CONFIG describes:", .group = 10 }

#endif
