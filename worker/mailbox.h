/* Messages from some threads to one, with a descriptor that is readable while any wait. */
#pragma once

#include <pthread.h>

#include "worker/dispatch.h"

typedef VECTOR(struct lane_message *) lane_message_vector;

struct mailbox {
    pthread_mutex_t lock;
    pthread_cond_t emptied;
    int descriptor;
    lane_message_vector messages;
    size_t bytes;
    bool is_closed;
};

void mailbox_init(struct mailbox *mailbox);
void mailbox_free(struct mailbox *mailbox); /* With its messages, but not their views. */

/* Takes the message. One that carries a frame waits while the mailbox is full. */
void mailbox_post(struct mailbox *mailbox, struct lane_message *message);

/* Wakes the reader for good, and stops senders from waiting. */
void mailbox_close(struct mailbox *mailbox);

/* The caller owns the vector and its messages. */
lane_message_vector mailbox_take(struct mailbox *mailbox);
