/* The session manager, which creates a session and restores or initialises its model. */
#ifndef STW_SESSION_SESSION_MANAGER_H
#define STW_SESSION_SESSION_MANAGER_H

#include <steward/session_manager.h>

#include "base/path.h"

/* A manager with its own copy of the structs that it points to. It points into itself, so it must
 * not be moved. */
typedef struct stw_manager_copy {
    stw_session_manager manager;
    stw_scaffold scaffold;
    stw_session_config config;
    stw_warm_start warm_start;
    stw_path checkpoint_dir;
} stw_manager_copy;

STW_MUST_USE stw_status *stw_manager_copy_init(stw_manager_copy *copy,
                                               const stw_session_manager *manager);

/* Stores `directory` as an absolute path, so that a recovery finds it after a chdir(). */
STW_MUST_USE stw_status *stw_manager_copy_set_directory(stw_manager_copy *copy,
                                                        const char *directory);

#endif
