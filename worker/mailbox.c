#include "worker/mailbox.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "base/invariant.h"

enum { FULL_BYTES = 4 << 20 };

void mailbox_init(struct mailbox *mailbox)
{
    *mailbox = (struct mailbox){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                                .descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    INVARIANT(mailbox->descriptor >= 0);
}

void mailbox_free(struct mailbox *mailbox)
{
    VECTOR_EACH (message, &mailbox->messages)
        lane_message_destroy(message);
    VECTOR_FREE(&mailbox->messages);
    close(mailbox->descriptor);
}

void mailbox_post(struct mailbox *mailbox, struct lane_message *message)
{
    pthread_mutex_lock(&mailbox->lock);
    while (message->frame.size && mailbox->bytes > FULL_BYTES && !mailbox->is_closed)
        pthread_cond_wait(&mailbox->emptied, &mailbox->lock);
    mailbox->bytes += message->frame.size;
    VECTOR_PUSH(&mailbox->messages, message);
    if (mailbox->messages.count == 1)
        eventfd_write(mailbox->descriptor, 1);
    pthread_mutex_unlock(&mailbox->lock);
}

void mailbox_close(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    mailbox->is_closed = true;
    eventfd_write(mailbox->descriptor, 1);
    pthread_cond_broadcast(&mailbox->emptied);
    pthread_mutex_unlock(&mailbox->lock);
}

lane_message_vector mailbox_take(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    lane_message_vector messages = mailbox->messages;
    if (messages.count) {
        eventfd_t unused;
        if (!mailbox->is_closed)
            eventfd_read(mailbox->descriptor, &unused);
        mailbox->messages = (lane_message_vector){0};
        mailbox->bytes = 0;
        pthread_cond_broadcast(&mailbox->emptied);
    }
    pthread_mutex_unlock(&mailbox->lock);
    return messages;
}
