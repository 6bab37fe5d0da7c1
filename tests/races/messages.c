/* Linked into `freshet` under ThreadSanitizer, to show it the order that libzmq gives: a message is
 * written before it is read. Nothing else is ordered, so two threads that exchange messages can
 * still be seen to race. */
#include <czmq.h>
#include <stdatomic.h>

#include "tests/support/wrap.h"

#pragma GCC visibility push( \
    default) /* The linker refuses hidden ones, as czmq makes these calls too. */

enum { MESSAGE_MARKS = 4093 };

static atomic_uint message_marks[MESSAGE_MARKS];

static atomic_uint *mark_of(zmq_msg_t *message)
{
    return &message_marks[(uintptr_t)zmq_msg_data(message) % MESSAGE_MARKS];
}

static void release(atomic_uint *mark)
{
    atomic_fetch_add_explicit(mark, 1, memory_order_release);
}

static void acquire(atomic_uint *mark)
{
    (void)atomic_load_explicit(mark, memory_order_acquire);
}

WRAP(int, zmq_msg_send, zmq_msg_t *message, void *socket, int flags)
{
    release(mark_of(message));
    return __real_zmq_msg_send(message, socket, flags);
}

WRAP(int, zmq_msg_recv, zmq_msg_t *message, void *socket, int flags)
{
    int size = __real_zmq_msg_recv(message, socket, flags);
    if (size >= 0)
        acquire(mark_of(message));
    return size;
}
