/* Builds the messages that a client sends. No state; any thread. */
#pragma once

#include "proto/client.pb-c.h"
#include "proto/frame.h"

/* Appends a FromClient of one kind: PUT_MESSAGE(frame, HELLO, hello, &hello). */
#define PUT_MESSAGE(frame, KIND, field, body)               \
    do {                                                    \
        Wire__FromClient message = WIRE__FROM_CLIENT__INIT; \
        message.kind_case = WIRE__FROM_CLIENT__KIND_##KIND; \
        message.field = (body);                             \
        frame_put(frame, &message.base);                    \
    } while (0)
