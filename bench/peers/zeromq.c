#include "bench/peers/zeromq.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <zmq.h>

_Noreturn static void be_the_server(const char *endpoint)
{
    REQUIRE(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    int file = open(text("%s/log", folder_new()), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    void *socket = zmq_socket(zmq_ctx_new(), ZMQ_DEALER);
    REQUIRE(zmq_bind(socket, endpoint) == 0);
    for (struct edit edit;;) {
        REQUIRE(zmq_recv(socket, &edit, sizeof edit, 0) == sizeof edit);
        REQUIRE(pwrite(file, &edit, sizeof edit, 0) == sizeof edit && fdatasync(file) == 0);
        REQUIRE(zmq_send(socket, &edit, sizeof edit, 0) == sizeof edit);
    }
}

static double send_and_see(void *socket, const struct edit *edit)
{
    struct edit echo;
    REQUIRE(zmq_send(socket, edit, sizeof *edit, 0) == sizeof *edit);
    REQUIRE(zmq_recv(socket, &echo, sizeof echo, 0) == sizeof echo);
    REQUIRE(echo.updated == edit->updated);
    return now();
}

struct latency zeromq_latency(void)
{
    if (!options.peers)
        return (struct latency){0};
    const char *endpoint = text("tcp://127.0.0.1:%d", port_free());
    pid_t server = fork();
    REQUIRE(server >= 0);
    if (server == 0)
        be_the_server(endpoint);
    void *context = zmq_ctx_new(), *socket = zmq_socket(context, ZMQ_DEALER);
    REQUIRE(zmq_connect(socket, endpoint) == 0);
    send_and_see(socket, &(struct edit){0});
    struct workload workload = workload_begin((struct workload){0});
    struct latency latency = workload_latency(&workload, send_and_see, socket);
    zmq_close(socket);
    zmq_ctx_term(context);
    process_stop(server);
    return latency;
}
