/* Circular lists through links inside their members. A list is also the queue: list_append(), then
 * LIST_POP(). A zeroed list is empty, and a zeroed link is in no list. Neither may move in memory
 * while in use. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct link {
    struct link *next;
    struct link *previous;
};

struct list {
    struct link ends;
};

static inline bool link_is_listed(const struct link *link)
{
    return link->next;
}

/* Does nothing to a link that is in no list. */
static inline void link_remove(struct link *link)
{
    if (!link->next)
        return;
    link->previous->next = link->next;
    link->next->previous = link->previous;
    *link = (struct link){0};
}

static inline bool list_is_empty(const struct list *list)
{
    return !list->ends.next || list->ends.next == &list->ends;
}

static inline void list_insert(struct list *list, struct link *link, bool first)
{
    link_remove(link);
    if (!list->ends.next)
        list->ends = (struct link){&list->ends, &list->ends};
    struct link *previous = first ? &list->ends : list->ends.previous;
    *link = (struct link){previous->next, previous};
    previous->next->previous = link;
    previous->next = link;
}

/* Both take the link out of any list that it was in. */
static inline void list_append(struct list *list, struct link *link)
{
    list_insert(list, link, false);
}

static inline void list_prepend(struct list *list, struct link *link)
{
    list_insert(list, link, true);
}

/* Appends a link, unless it already has its place. */
static inline void list_include(struct list *list, struct link *link)
{
    if (!link_is_listed(link))
        list_append(list, link);
}

/* Moves all of `from` to the end of `list`, in constant time. */
static inline void list_append_all(struct list *list, struct list *from)
{
    if (list_is_empty(from))
        return;
    struct link *last = list->ends.next ? list->ends.previous : &list->ends;
    last->next = from->ends.next;
    last->next->previous = last;
    list->ends.previous = from->ends.previous;
    list->ends.previous->next = &list->ends;
    *from = (struct list){0};
}

static inline void *list_member(const struct list *list, struct link *link, size_t offset)
{
    return link && link != &list->ends ? (char *)link - offset : NULL;
}

static inline void *list_pop(struct list *list, size_t offset)
{
    struct link *first = list->ends.next;
    void *member = list_member(list, first, offset);
    if (member) { /* Unlike link_remove(), this shows the linter that the list's head changes. */
        list->ends.next = first->next;
        first->next->previous = &list->ends;
        *first = (struct link){0};
    }
    return member;
}

/* Each is NULL if there is none. LIST_POP() also takes the first member out of the list. */
#define LIST_POP(list, type, field) ((type *)list_pop(list, offsetof(type, field)))
#define LIST_HEAD_OF(list, type, field) \
    ((type *)list_member(list, (list)->ends.next, offsetof(type, field)))
#define LIST_TAIL_OF(list, type, field) \
    ((type *)list_member(list, (list)->ends.previous, offsetof(type, field)))
#define LIST_AFTER(list, type, field, item) \
    ((item) ? (type *)list_member(list, (item)->field.next, offsetof(type, field)) : NULL)

/* The body may remove or free `item`, but no other member. */
#define LIST_EACH(type, item, list, field)                           \
    for (type *item = LIST_HEAD_OF(list, type, field), *item##_next; \
         item##_next = LIST_AFTER(list, type, field, item), (item); (item) = item##_next)

/* Repeats with the first member until there is none: the body must remove it. */
#define LIST_DRAIN(type, item, list, field) \
    for (type * item; ((item) = LIST_HEAD_OF(list, type, field));)
