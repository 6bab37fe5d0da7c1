/* A growable typed array, empty when zeroed. The macros may evaluate `vector` more than once. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define VECTOR(type)     \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

/* `items` is the address of a vector's item pointer. False when out of memory. */
bool vector_grow(void *items, size_t *capacity, size_t needed, size_t item_size);

#define VECTOR_RESERVE(vector, needed)                                                            \
    ((needed) <= (vector)->capacity || vector_grow(&(vector)->items, &(vector)->capacity, needed, \
                                                   sizeof(__typeof__(*(vector)->items))))

/* For servers, where allocation cannot fail. The client library reserves first. */
#define VECTOR_PUSH(vector, ...)                                \
    do {                                                        \
        if (VECTOR_RESERVE(vector, (vector)->count + 1))        \
            (vector)->items[(vector)->count++] = (__VA_ARGS__); \
    } while (0)

/* `item` points at each element in turn. The vector must not grow meanwhile. */
#define VECTOR_EACH(item, vector)                              \
    for (__typeof__(*(vector)->items) *item = (vector)->items; \
         (item) && (item) < (vector)->items + (vector)->count; (item)++)

/* Removes one item that equals `wanted`, which must be there. The last takes its place. */
#define VECTOR_REMOVE(vector, wanted)                                   \
    do {                                                                \
        size_t found_at = 0;                                            \
        while ((vector)->items[found_at] != (wanted))                   \
            found_at++;                                                 \
        (vector)->items[found_at] = (vector)->items[--(vector)->count]; \
    } while (0)

/* Removes the first `dropped` items and moves the rest to the front, so drop many at a time. */
#define VECTOR_DROP_FIRST(vector, dropped)                        \
    do {                                                          \
        if ((dropped) && ((vector)->count -= (dropped)))          \
            memmove((vector)->items, (vector)->items + (dropped), \
                    (vector)->count * sizeof *(vector)->items);   \
    } while (0)

#define VECTOR_FREE(vector) \
    (free((vector)->items), (vector)->items = NULL, (vector)->count = (vector)->capacity = 0)
