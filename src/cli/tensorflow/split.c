#include "cli/tensorflow/split.h"

#include <inttypes.h>
#include <string.h>

#include "cli/memory.h"
#include "cli/run_record.h"
#include "tensorflow/trained.h"

#define TRACKED_AS STW_RUN_RECORD "/split"

stw_split stw_split_of(const stw_data_flags *flags, const stw_pipeline *pipeline) {
    if (!pipeline->subset) return (stw_split){0};
    return (stw_split){flags->eval_split, flags->split_seed,
                       stw_dataset_file_rows(pipeline->subset)};
}

/* A restore cannot bring in a wrong split: another split has other rows, so that resume is refused.
 */
stw_status *stw_split_track(stw_split split, stw_engine *engine) {
    if (split.fraction == 0) return NULL;
    stw_split *tracked = STW_CLI_NEW(stw_split, 1);
    *tracked = split;
    return stw_engine_track(engine, TRACKED_AS, tracked, sizeof *tracked, true);
}

stw_status *stw_split_read(const char *checkpoint, stw_split *out) {
    *out = (stw_split){0};
    stw_buffer bytes = {0};
    stw_status *status = stw_tf_read_state(checkpoint, TRACKED_AS, &bytes);
    if (!status && bytes.count == sizeof *out) memcpy(out, bytes.items, sizeof *out);
    stw_buffer_free(&bytes);
    return status;
}

const char *stw_split_compare(stw_split trained, stw_split now) {
    if (trained.fraction == now.fraction && trained.seed == now.seed &&
        trained.file_rows == now.file_rows)
        return NULL;
    if (trained.fraction == 0) return "held no rows out";
    return stw_cli_format("had --eval-split %.15g and --split-seed %" PRId64 " on %" PRId64 " rows",
                          trained.fraction, trained.seed, trained.file_rows);
}
