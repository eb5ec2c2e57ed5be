/* Runs a task's TensorFlow server in this process, as the `steward` command does. Other programs do
 * not need this header.
 *
 * TensorFlow listens on every interface, and only an executable can stop it, by defining
 *
 *     int bind(int socket, const struct sockaddr *address, socklen_t size) {
 *         return stw_server_bind(socket, address, size);
 *     }
 *
 * with default visibility. Without that, no server starts. */
#ifndef STEWARD_SYS_SERVER_H
#define STEWARD_SYS_SERVER_H

#include <sys/socket.h>

#include <steward/cluster.h>

STW_BEGIN_DECLS

/* As bind(), but once the server starts, the wildcard address is replaced by the task's own
 * address. Thread-safe. */
STW_API int stw_server_bind(int socket, const struct sockaddr *address, socklen_t size);

/* Starts the process's one server, which lasts until the process ends. `threads` is 0 for one a
 * core. The process must listen on no other address. Call it before there is any session.
 *
 * If the task's host is a name, it first waits until the name resolves to an address of this
 * machine, for `wait_secs` at most. A signal ends the wait with STW_PREEMPTED. */
STW_API STW_MUST_USE stw_status *stw_server_start(const stw_cluster *cluster, int threads);

/* Blocks until training has ended, as announced by the chief or recorded in the directory of `run`,
 * which may be NULL. Gives up once the chief has been silent for `wait_secs`; docs/cluster.md says
 * what counts as that. After a signal it keeps serving while the chief saves, for `timeout_secs` at
 * most, and returns STW_PREEMPTED. Call it from one thread, after stw_server_start(). */
STW_API STW_MUST_USE stw_status *stw_server_wait(const stw_cluster *cluster,
                                                 const stw_training_options *run);

STW_END_DECLS

#endif
