/* Fixed-width integers at any alignment: little-endian in records, big-endian in keys. */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

#define DEFINE_BYTE_ORDER(order, bits)                                      \
    static inline uint##bits##_t load_##order##bits(const void *from)       \
    {                                                                       \
        uint##bits##_t stored;                                              \
        memcpy(&stored, from, sizeof stored);                               \
        return order##bits##toh(stored);                                    \
    }                                                                       \
    static inline void store_##order##bits(void *to, uint##bits##_t number) \
    {                                                                       \
        uint##bits##_t stored = hto##order##bits(number);                   \
        memcpy(to, &stored, sizeof stored);                                 \
    }

DEFINE_BYTE_ORDER(le, 16) /* load_le16, store_le16, and so on. */
DEFINE_BYTE_ORDER(le, 32)
DEFINE_BYTE_ORDER(le, 64)
DEFINE_BYTE_ORDER(be, 16)
DEFINE_BYTE_ORDER(be, 32)
DEFINE_BYTE_ORDER(be, 64)
