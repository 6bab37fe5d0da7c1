/* A thread that keeps one socket's unauthenticated connections few, small and short-lived
 * (strangers.h). Call these on the socket's thread. */
#pragma once

#include <czmq.h>

struct doorman;

/* Before the socket listens. It takes the socket's one monitor. */
struct doorman *doorman_start(zsock_t *socket);

/* The connection on which this message came has shown a valid token. */
void doorman_vouch(struct doorman *doorman, const zmq_msg_t *message);

/* A whole message has come on this one's connection. */
void doorman_note_finished(struct doorman *doorman, const zmq_msg_t *message);

/* Before the socket is destroyed. */
void doorman_stop(struct doorman **owned);
