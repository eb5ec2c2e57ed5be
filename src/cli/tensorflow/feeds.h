/* The constants of --feed and --eval-feed, such as a training flag or a rate. */
#ifndef STW_CLI_TENSORFLOW_FEEDS_H
#define STW_CLI_TENSORFLOW_FEEDS_H

#include <steward/tensor.h>

/* Makes the single value that `text` gives the input `info`. `out_text` is the same for one value
 * however it was typed. */
STW_MUST_USE stw_status *stw_feed_parse(const stw_tensor_info *info, const char *text,
                                        stw_tensor **out, const char **out_text);

#endif
