/* What the stock hooks share. */
#ifndef STW_HOOKS_STOCK_H
#define STW_HOOKS_STOCK_H

#include <steward/hooks.h>

#include "base/options.h"
#include "base/path.h"
#include "base/timer.h"
#include "session/context.h"
#include "session/engine.h"

/* Makes a hook from its state, `self`, which is NULL if its allocation failed. `outcome` is the
 * result of setting `self` up. Takes both, and destroys `self` on failure. */
STW_MUST_USE stw_status *stw_stock_hook(const stw_hook_vtable *vtable, void *self,
                                        stw_status *outcome, stw_hook **out);

/* When and where a hook writes events. */
typedef struct stw_event_sink {
    stw_timer timer;
    stw_path directory; /* empty for none */
    stw_event_writer *own_writer;
    stw_event_writer *writer; /* from `begin`; NULL if there is nowhere to write */
    const char *owner;
} stw_event_sink;

/* `default_steps` applies if no interval is given; pass STW_DEFAULT to require one. `owner` names
 * the hook in messages. */
STW_MUST_USE stw_status *stw_event_sink_init(stw_event_sink *sink, const stw_event_options *options,
                                             int64_t default_steps, bool needs_writer,
                                             const char *owner);

/* Callbacks for a hook whose state starts with its sink. */
STW_MUST_USE stw_status *stw_event_sink_begin(void *sink, stw_context *context);
STW_MUST_USE stw_status *stw_event_sink_restart(void *sink, stw_context *context);

/* The check that a monitored session makes by default. It checks the tensor `loss`, or the engine's
 * default loss if that is NULL, and any reported "loss". With `report`, it also reports the
 * tensor's mean as "loss". */
STW_MUST_USE stw_status *stw_loss_hook(const char *loss, bool report, stw_hook **out);

/* Returns the mean, which is finite exactly when every element is. */
double stw_mean_of(const stw_tensor *loss);

/* stw_scalar_hook() that leaves a reported "loss" out if the graph has summaries, which probably
 * use that tag already. */
STW_MUST_USE stw_status *stw_deferring_scalar_hook(const stw_event_options *options,
                                                   stw_hook **out);

#endif
