#include "query/functions/scalar/thread_cache.h"

#include <pthread.h>

#include "base/invariant.h"
#include "base/memory.h"
#include "base/table.h"

struct cached_object {
    struct slice key; /* Its bytes follow the struct. */
    void *object;
    void (*destroy)(void *object);
};

static _Thread_local struct table caches[THREAD_CACHE_COUNT];
static pthread_key_t thread_end; /* Only for its destructor. */

static void empty(struct table *cache)
{
    TABLE_EACH (struct cached_object, cached, cache) {
        cached->destroy(cached->object);
        free(cached);
    }
    table_free(cache);
    *cache = (struct table){0};
}

static void empty_all(void *own_caches)
{
    for (size_t i = 0; i < THREAD_CACHE_COUNT; i++)
        empty((struct table *)own_caches + i);
}

static void make_key(void)
{
    int failure = pthread_key_create(&thread_end, empty_all);
    INVARIANT(!failure);
}

void *thread_cache_find(enum thread_cache cache, struct slice key)
{
    const struct cached_object *cached = table_find(&caches[cache], key);
    return cached ? cached->object : NULL;
}

void thread_cache_add(enum thread_cache cache, size_t capacity, struct slice key, void *object,
                      void (*destroy)(void *object))
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_key);
    pthread_setspecific(thread_end, caches);
    if (caches[cache].count >= capacity)
        empty(&caches[cache]);
    struct cached_object *cached = memory_new(sizeof *cached + key.size);
    *cached = (struct cached_object){slice_copy_to((uint8_t *)(cached + 1), key), object, destroy};
    table_insert(&caches[cache], cached);
}
