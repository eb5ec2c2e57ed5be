/* A chief and a worker that share their variables through a TensorFlow server in this process. */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fs.h"
#include "supervised.h"
#include "support/tensorflow/models.h"
#include "support/test_clock.h"
#include "tensorflow/graph.h"

/* ---- The server ---- */

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} address;

/* ::ffff:127.0.0.1, which takes IPv4 connections on an IPv6 socket. */
static const struct in6_addr mapped_loopback = {.s6_addr = {[10] = 0xff, 0xff, 127, 0, 0, 1}};

/* A server asks for every interface, whatever its definition says, and has no authentication. So
 * this program's own bind() takes the C library's place, and knows only loopback. */
__attribute__((visibility("default"))) int bind_to_loopback(int fd, const struct sockaddr *wanted,
                                                            socklen_t size) __asm__("bind");

int bind_to_loopback(int fd, const struct sockaddr *wanted, socklen_t size) {
    if (wanted->sa_family != AF_INET && wanted->sa_family != AF_INET6)
        return (int)syscall(SYS_bind, fd, wanted, size);
    address own = {0};
    size = size < sizeof own ? size : sizeof own;
    memcpy(&own, wanted, size);
    if (own.any.sa_family == AF_INET)
        own.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    else if (!IN6_IS_ADDR_LOOPBACK(&own.v6.sin6_addr))
        own.v6.sin6_addr = mapped_loopback;
    return (int)syscall(SYS_bind, fd, &own, size);
}

static bool is_loopback(const address *bound) {
    if (bound->any.sa_family == AF_INET) return ntohl(bound->v4.sin_addr.s_addr) == INADDR_LOOPBACK;
    return IN6_IS_ADDR_LOOPBACK(&bound->v6.sin6_addr) ||
           IN6_ARE_ADDR_EQUAL(&bound->v6.sin6_addr, &mapped_loopback);
}

static void assert_listens_only_on_loopback(void) {
    stw_names files = {0};
    assert_ok(stw_fs_list("/proc/self/fd", &files));
    size_t listeners = 0;
    for (size_t i = 0; i < files.count; i++) {
        int fd = (int)strtol(files.items[i], NULL, 10);
        int listens = 0;
        address bound = {0};
        if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) ||
            !listens)
            continue;
        assert_int_equal(syscall(SYS_getsockname, fd, &bound, &(socklen_t){sizeof bound}), 0);
        assert_true(is_loopback(&bound));
        listeners++;
    }
    assert_true(listeners > 0);
    stw_names_free(&files);
}

/* A server that has started cannot be stopped or deleted, so the tests share one. */
static const char *server_target(void) {
    static TF_Server *server;
    if (!server) {
        /* Before anything listens: is it our bind() that TensorFlow's library will find? */
        assert_true((uintptr_t)dlsym(RTLD_DEFAULT, "bind") == (uintptr_t)bind_to_loopback);
        stw_buffer definition = {0};
        assert_ok(stw_fs_read(fixture("supervision/server_def.pb"), SIZE_MAX, &definition));
        TF_Status *outcome = TF_NewStatus();
        server = TF_NewServer(definition.items, definition.count, outcome);
        if (server) TF_ServerStart(server, outcome);
        assert_ok(stw_tf_status(outcome));
        stw_buffer_free(&definition);
    }
    assert_listens_only_on_loopback();
    return TF_ServerTarget(server);
}

/* ---- The cases ---- */

/* Each case has a graph of its own, so that it finds no other's variables on the server. */
static void set_up_task(supervised *self, const char *name, bool is_chief) {
    set_up(self, open_model(text("supervision/local_copy_%s.meta", name)));
    self->options.is_chief = is_chief;
    self->config.target = server_target();
    self->scaffold.ready_for_local_init_op = "missing_globals";
    self->manager.recovery_wait_secs = 1;
    self->manager.max_wait_secs = 30;
}

static void share_and_add_one(const char *name, double start) {
    supervised chief, worker;
    set_up_task(&chief, name, true);
    set_up_task(&worker, name, false);
    assert_true(fetch_number(prepare(&chief), "w") == start);
    run_times(prepare(&worker), "add_one", 1);
    assert_true(fetch_number(worker.session, "v") == start + 1);
    assert_true(fetch_number(worker.session, "w") == start);
    assert_true(fetch_number(chief.session, "v") == start + 1);

    assert_ok(stop(&worker));
    assert_ok(stop(&chief));
    assert_true(saved_number("run/model.ckpt", "v") == start + 1);
    tear_down(&worker);
    tear_down(&chief);
}

TEST(local_init_waits_for_the_shared_globals) {
    share_and_add_one("shared", 1);
}

TEST(local_init_sees_the_restored_globals) {
    supervised earlier;
    set_up_task(&earlier, "restarted", true);
    earlier.config.target = NULL;
    run_times(prepare(&earlier), "set_ten", 1);
    tear_down(&earlier);
    share_and_add_one("restarted", 10);
}

TEST(a_wait_initialises_the_locals_from_globals_that_were_set_elsewhere) {
    supervised self;
    set_up_task(&self, "set_elsewhere", false);
    stw_session *elsewhere;
    assert_ok(stw_session_create(self.engine, &self.config, &elsewhere));
    run_times(elsewhere, "v/Assign", 1);

    self.scaffold.local_init_op = "w/Assign";
    assert_ok(stw_session_manager_wait(&self.manager, self.engine, &self.session));
    assert_true(fetch_number(self.session, "w") == 1);
    assert_ok(stw_session_finish(elsewhere, NULL));
    tear_down(&self);
}

static void prepare_at_the_third_pause(void *chief) {
    if (test_clock_sleeps() == 3) prepare(chief);
}

TEST(a_worker_finds_a_late_chief_within_a_limit_below_the_poll) {
    supervised chief, worker;
    set_up_task(&chief, "waiting", true);
    set_up_task(&worker, "waiting", false);
    worker.manager.recovery_wait_secs = 30;
    worker.manager.max_wait_secs = 20;
    test_clock_start();
    test_clock_on_sleep(prepare_at_the_third_pause, &chief);
    assert_true(fetch_number(prepare(&worker), "w") == 1);
    assert_int_equal(logged("waiting for the chief"), 1);
    tear_down(&worker);
    tear_down(&chief);
}

RUN_TESTS(CASE(local_init_waits_for_the_shared_globals), CASE(local_init_sees_the_restored_globals),
          CASE(a_wait_initialises_the_locals_from_globals_that_were_set_elsewhere),
          CASE(a_worker_finds_a_late_chief_within_a_limit_below_the_poll))
