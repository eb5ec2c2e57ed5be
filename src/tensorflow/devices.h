/* Removes task names, such as "/job:ps/task:0", from the devices in a model's file. They say where
 * the model was built, which need not be where it runs. */
#ifndef STW_TENSORFLOW_DEVICES_H
#define STW_TENSORFLOW_DEVICES_H

#include "tensorflow/model.h"

#define STW_TF_COLOCATION "_class"

/* Removes the job, replica and task from `device`, leaving a part such as "/device:GPU:0". Returns
 * whether it changed. */
bool stw_tf_drop_task(char *device);

/* Makes every function run on the task that calls it. An op that uses a variable still runs on the
 * variable's task. Returns whether the graph changed. */
bool stw_tf_drop_function_tasks(Stw__GraphDef *graph);

/* Removes the colocation constraints from an unpacked graph's functions. */
void stw_tf_drop_function_colocation(Stw__GraphDef *graph);

/* Call it before creating a session, without the model's mutex. For a session in this process it
 * permanently moves the ops of other tasks here. For a session on a server it leaves them where the
 * file has them. So a model that names other tasks cannot have both kinds of session. */
STW_MUST_USE stw_status *stw_tf_localize_devices(stw_tf_model *model, bool is_on_server);

#endif
