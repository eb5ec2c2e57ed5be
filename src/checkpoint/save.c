#include "checkpoint/save.h"

#include <inttypes.h>
#include <string.h>

#include "base/options.h"
#include "checkpoint/files.h"

stw_status *stw_save_name(const char *basename, int64_t step, bool is_padded,
                          const char *state_file, stw_path *out) {
    if (!stw_is_given(basename) || strchr(basename, '/'))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "a checkpoint needs a name, such as model.ckpt, with no directory "
                                 "in it; '%s' is not one",
                                 basename ? basename : "");
    if (!stw_is_given(state_file) || strchr(state_file, '/') ||
        stw_checkpoint_name_length(state_file))
        return stw_status_format(STW_INVALID_ARGUMENT,
                                 "the state file needs a name of its own with no directory in it; "
                                 "'%s' is not one",
                                 state_file ? state_file : "");
    if (step >= 0) return stw_path_format(out, "%s-%0*" PRId64, basename, is_padded ? 8 : 1, step);
    if (strcmp(basename, state_file) != 0) return stw_path_format(out, "%s", basename);
    return stw_status_format(STW_INVALID_ARGUMENT,
                             "the checkpoint's name collides with the state file '%s': give "
                             "another name, or a step",
                             state_file);
}
