/* A supervisor prepares a session, and saves, summarises and counts steps from threads of its own,
 * by the clock. A training session does the same from hooks, and recovers by itself too.
 *
 * One thread at a time prepares, stops and destroys. The other calls are thread-safe. */
#ifndef STEWARD_SUPERVISOR_H
#define STEWARD_SUPERVISOR_H

#include <steward/coordinator.h>
#include <steward/event_writer.h>
#include <steward/safety.h>
#include <steward/session_manager.h>

STW_BEGIN_DECLS

typedef struct stw_supervisor stw_supervisor;

typedef struct stw_supervisor_options {
    size_t struct_size;
    bool is_chief; /* a worker waits for the chief's model, and writes nothing */
    const char *logdir;
    const char *checkpoint_basename;
    double save_secs;    /* by default 5 to 600, as the cost of a save allows; 0 for never */
    double summary_secs; /* 0 for never */

    /* The config, the scaffold and the waits, by default 7200 s. A chief restores from `logdir`. */
    const stw_session_manager *manager;
    const char *global_step; /* by default the engine's; STW_NONE for none */

    stw_event_writer *writer; /* by default one on `logdir` */
    bool no_writer;
    bool keep_writer_open; /* do not close the writer at a stop */

    bool start_services; /* start the services and queue runners when a session is prepared */
    double stop_grace_secs;
    bool ignore_live_threads; /* only warn of threads that outlast the grace period */
    const stw_safety *safety; /* recoveries and rollbacks are for stw_basic_train_loop() */
} stw_supervisor_options;

#define STW_SUPERVISOR_OPTIONS_INIT                                                                \
    STW_INIT(stw_supervisor_options, .is_chief = true, .checkpoint_basename = "model.ckpt",        \
             .save_secs = STW_DEFAULT, .summary_secs = 120, .start_services = true,                \
             .stop_grace_secs = 120)

/* Fills the caller's `options`, of `size` bytes, with the defaults. Thread-safe. */
STW_API void stw_supervisor_options_init(stw_supervisor_options *options, size_t size);

/* Finalizes the graph, and makes a supervisor that the caller owns. The structs are copied; what
 * else they point to is borrowed for the supervisor's life. */
STW_API STW_MUST_USE stw_status *stw_supervisor_create(stw_engine *engine,
                                                       const stw_supervisor_options *options,
                                                       stw_supervisor **out);

/* Takes the supervisor, stops it if need be, and frees it. Stop it first to see the result. */
STW_API void stw_supervisor_destroy(stw_supervisor *supervisor);

/* Locks the run directory until the stop, and gives a ready session that the caller owns. No
 * checkpoint is taken during one of its runs, or during stw_session_step(). A save does not wait
 * for runs in which another thread only fills a queue. Threads of the coordinator keep the session
 * alive, but not the supervisor. */
STW_API STW_MUST_USE stw_status *stw_supervisor_prepare(stw_supervisor *supervisor,
                                                        stw_session **out);

/* Starts the services of the prepared session, if `start_services` was off. Only a chief can. */
STW_API STW_MUST_USE stw_status *stw_supervisor_start_services(stw_supervisor *supervisor);

/* Takes `outcome`, the status that training ended with. Joins the threads, saves if anything ran
 * since the last checkpoint, and closes the writer. Returns the first error of the whole run. The
 * session stays open, and the supervisor may prepare another. */
STW_API STW_MUST_USE stw_status *stw_supervisor_stop(stw_supervisor *supervisor,
                                                     stw_status *outcome);

/* Prepares a session, lends it to `body`, stops, and closes it. STW_OUT_OF_RANGE is a clean end. */
STW_API STW_MUST_USE stw_status *
stw_supervisor_manage(stw_supervisor *supervisor,
                      stw_status *(*body)(void *user, stw_session *session), void *user);

/* Calls `fn` as one step after another in a managed session, until the stop. After STW_ABORTED, or
 * NaN with rollback on, it starts again from the last checkpoint. */
STW_API STW_MUST_USE stw_status *stw_basic_train_loop(stw_supervisor *supervisor, stw_step_fn *fn,
                                                      void *user);

/* Writes a Summary message at `step`; STW_DEFAULT for the global step, or 0 without one. */
STW_API STW_MUST_USE stw_status *stw_supervisor_summary_computed(stw_supervisor *supervisor,
                                                                 const void *summary, size_t size,
                                                                 int64_t step);

/* Returns whether a thread, the program or a signal has asked for a stop. */
STW_API bool stw_supervisor_should_stop(stw_supervisor *supervisor);

/* These lend for the supervisor's life. Use the coordinator to request a stop, wait for one, or
 * start loopers. The writer may be NULL. The scaffold is the finalized one. */
STW_API stw_coordinator *stw_supervisor_coordinator(const stw_supervisor *supervisor);
STW_API stw_event_writer *stw_supervisor_writer(const stw_supervisor *supervisor);
STW_API const stw_scaffold *stw_supervisor_scaffold(const stw_supervisor *supervisor);

STW_END_DECLS

#endif
