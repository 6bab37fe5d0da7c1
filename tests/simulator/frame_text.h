/* Frames as text, for reading the trace of a seed that fails. */
#pragma once

#include "proto/frame.h"

/* A line on standard error for each message. Bytes are shown by their count alone. */
void frame_print(int64_t time, const char *reader, struct slice frame,
                 const ProtobufCMessageDescriptor *type);
