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
    VECTOR_EACH (parcel, &mailbox->parcels)
        parcel_destroy(parcel);
    VECTOR_FREE(&mailbox->parcels);
    close(mailbox->descriptor);
}

void mailbox_post(struct mailbox *mailbox, struct parcel *parcel)
{
    pthread_mutex_lock(&mailbox->lock);
    while (parcel->frame.size && mailbox->bytes > FULL_BYTES && !mailbox->is_closed)
        pthread_cond_wait(&mailbox->emptied, &mailbox->lock);
    mailbox->bytes += parcel->frame.size;
    VECTOR_PUSH(&mailbox->parcels, parcel);
    if (mailbox->parcels.count == 1)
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

parcel_vector mailbox_take(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    parcel_vector parcels = mailbox->parcels;
    if (parcels.count) {
        eventfd_t unused;
        if (!mailbox->is_closed)
            eventfd_read(mailbox->descriptor, &unused);
        mailbox->parcels = (parcel_vector){0};
        mailbox->bytes = 0;
        pthread_cond_broadcast(&mailbox->emptied);
    }
    pthread_mutex_unlock(&mailbox->lock);
    return parcels;
}
