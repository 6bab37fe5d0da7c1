#include "store/index/sort.h"

#include "base/invariant.h"
#include "base/system/background.h"

enum { WORD_BYTES = 8, INSERTION_COUNT_MAX = 24, DIGIT_BITS_MAX = 11, PREFETCH_DISTANCE = 16 };

/* Items that agree in all bytes before `depth`, and whose words hold the eight from there. */
struct pile {
    struct sort_item *items;
    size_t count;
    size_t depth;
};

static unsigned bit_width(uint64_t number)
{
    return 64U - (unsigned)__builtin_clzll(number);
}

/* For a pile whose words are all equal. */
static void go_deeper(struct sorter *sorter, struct pile pile)
{
    struct sort_item *items = pile.items;
    bool goes_on = false;
    pile.depth += WORD_BYTES;
    for (size_t i = 0; i < pile.count && !goes_on; i++)
        goes_on = items[i].size > pile.depth;
    if (!goes_on) {
        for (size_t i = 1; i < pile.count; i++)
            items[i].repeats = true;
        return;
    }
    for (size_t i = 0; i < pile.count; i++) {
        if (i + PREFETCH_DISTANCE < pile.count)
            __builtin_prefetch(items[i + PREFETCH_DISTANCE].key + pile.depth);
        items[i].word = sort_word(items[i].key, items[i].size, pile.depth);
    }
    VECTOR_PUSH(&sorter->piles, pile);
}

/* For a pile that is in the order of its words. */
static void split_by_word(struct sorter *sorter, struct pile pile)
{
    for (size_t first = 0, end = 1; first < pile.count; first = end++) {
        while (end < pile.count && pile.items[end].word == pile.items[first].word)
            end++;
        if (end - first > 1)
            go_deeper(sorter, (struct pile){pile.items + first, end - first, pile.depth});
    }
}

static void sort_by_insertion(struct sorter *sorter, struct pile pile)
{
    struct sort_item *items = pile.items;
    for (size_t i = 1; i < pile.count; i++) {
        struct sort_item item = items[i];
        size_t at = i;
        for (; at && items[at - 1].word > item.word; at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
    split_by_word(sorter, pile);
}

/* Deals the items out over equal shares of the range of their words. */
static void sort_by_digit(struct sorter *sorter, struct pile pile, uint64_t least, uint64_t most)
{
    bool has_room = VECTOR_RESERVE(&sorter->spare, pile.count);
    INVARIANT(has_room);
    unsigned bits = bit_width(pile.count) < DIGIT_BITS_MAX ? bit_width(pile.count) : DIGIT_BITS_MAX;
    unsigned shift = bit_width(most - least) > bits ? bit_width(most - least) - bits : 0;
    uint32_t places[1 << DIGIT_BITS_MAX];
    size_t digits = ((most - least) >> shift) + 1;
    memset(places, 0, digits * sizeof *places);
    for (size_t i = 0; i < pile.count; i++)
        places[(pile.items[i].word - least) >> shift]++;
    for (uint32_t digit = 0, place = 0; digit < digits; digit++) {
        uint32_t count = places[digit];
        if (count > 1)
            VECTOR_PUSH(&sorter->piles, (struct pile){pile.items + place, count, pile.depth});
        places[digit] = place;
        place += count;
    }
    for (size_t i = 0; i < pile.count; i++)
        sorter->spare.items[places[(pile.items[i].word - least) >> shift]++] = pile.items[i];
    memcpy(pile.items, sorter->spare.items, pile.count * sizeof *pile.items);
}

static void sort_pile(struct sorter *sorter, struct pile pile)
{
    if (pile.count <= INSERTION_COUNT_MAX) {
        sort_by_insertion(sorter, pile);
        return;
    }
    background_pause();
    uint64_t least = UINT64_MAX, most = 0;
    bool is_in_order = true;
    for (size_t i = 0; i < pile.count; i++) {
        uint64_t word = pile.items[i].word;
        is_in_order &= word >= most;
        least = word < least ? word : least;
        most = word > most ? word : most;
    }
    if (least == most)
        go_deeper(sorter, pile);
    else if (is_in_order)
        split_by_word(sorter, pile);
    else
        sort_by_digit(sorter, pile, least, most);
}

void sorter_sort(struct sorter *sorter, struct sort_item *items, size_t count)
{
    sort_pile(sorter, (struct pile){items, count, 0});
    while (sorter->piles.count)
        sort_pile(sorter, sorter->piles.items[--sorter->piles.count]);
}

void sorter_free(struct sorter *sorter)
{
    VECTOR_FREE(&sorter->spare);
    VECTOR_FREE(&sorter->piles);
}
