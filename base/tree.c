#include "base/tree.h"

#include "base/memory.h"

/* The one pair of whole numbers for which a single or double rotation always restores balance. */
enum { WEIGHT_RATIO_MAX = 3, DOUBLE_ROTATION_RATIO = 2 };

static size_t weight(const struct tree_node *node)
{
    return node ? node->size + 1 : 1;
}

static struct tree_node *refresh(const struct tree *tree, struct tree_node *node)
{
    node->size = weight(node->child[0]) + weight(node->child[1]) - 1;
    if (tree->summarise)
        tree->summarise(node);
    return node;
}

static struct tree_node *lift_child(const struct tree *tree, struct tree_node *node, bool side)
{
    struct tree_node *lifted = node->child[side];
    node->child[side] = lifted->child[!side];
    lifted->child[!side] = refresh(tree, node);
    return refresh(tree, lifted);
}

static struct tree_node *balance(const struct tree *tree, struct tree_node *node)
{
    bool side = weight(node->child[1]) > weight(node->child[0]);
    struct tree_node *heavy = node->child[side];
    if (!heavy || weight(heavy) <= WEIGHT_RATIO_MAX * weight(node->child[!side]))
        return refresh(tree, node);
    struct tree_node *inner = heavy->child[!side];
    if (inner && weight(inner) >= DOUBLE_ROTATION_RATIO * weight(heavy->child[side]))
        node->child[side] = lift_child(tree, heavy, !side);
    return lift_child(tree, node, side);
}

void *tree_node_new(size_t size, struct slice key)
{
    struct tree_node *node = memory_resize(NULL, size + key.size);
    if (!node)
        return NULL;
    memset(node, 0, size);
    node->key = slice_of((uint8_t *)node + size, key.size);
    if (key.size)
        memcpy((uint8_t *)node + size, key.data, key.size);
    return node;
}

static struct tree_node *insert(const struct tree *tree, struct tree_node *at,
                                struct tree_node *node)
{
    if (!at)
        return refresh(tree, node);
    bool side = slice_compare(node->key, at->key) > 0;
    at->child[side] = insert(tree, at->child[side], node);
    return balance(tree, at);
}

void tree_insert(struct tree *tree, struct tree_node *node)
{
    node->child[0] = node->child[1] = NULL;
    tree->root = insert(tree, tree->root, node);
}

static struct tree_node *remove_first(const struct tree *tree, struct tree_node *at,
                                      struct tree_node **removed)
{
    if (!at->child[0]) {
        *removed = at;
        return at->child[1];
    }
    at->child[0] = remove_first(tree, at->child[0], removed);
    return balance(tree, at);
}

static struct tree_node *remove_key(const struct tree *tree, struct tree_node *at, struct slice key,
                                    struct tree_node **removed)
{
    if (!at)
        return NULL;
    int order = slice_compare(key, at->key);
    if (order) {
        at->child[order > 0] = remove_key(tree, at->child[order > 0], key, removed);
        return balance(tree, at);
    }
    *removed = at;
    if (!at->child[1])
        return at->child[0];
    struct tree_node *successor;
    struct tree_node *right = remove_first(tree, at->child[1], &successor);
    successor->child[0] = at->child[0];
    successor->child[1] = right;
    return balance(tree, successor);
}

void *tree_remove(struct tree *tree, struct slice key)
{
    struct tree_node *removed = NULL;
    tree->root = remove_key(tree, tree->root, key, &removed);
    return removed;
}

void *tree_find(const struct tree *tree, struct slice key)
{
    struct tree_node *at = tree->root;
    for (int order; at && (order = slice_compare(key, at->key));)
        at = at->child[order > 0];
    return at;
}

size_t tree_rank(const struct tree *tree, struct slice key)
{
    size_t rank = 0;
    for (const struct tree_node *at = tree->root; at;) {
        bool after = slice_compare(key, at->key) > 0;
        rank += after ? weight(at->child[0]) : 0;
        at = at->child[after];
    }
    return rank;
}

void *tree_at(const struct tree *tree, size_t rank)
{
    struct tree_node *at = rank < tree_size(tree) ? tree->root : NULL;
    while (at && rank + 1 != weight(at->child[0])) {
        bool after = rank >= weight(at->child[0]);
        rank -= after ? weight(at->child[0]) : 0;
        at = at->child[after];
    }
    return at;
}

static void free_nodes(struct tree_node *node)
{
    if (!node)
        return;
    free_nodes(node->child[0]);
    free_nodes(node->child[1]);
    free(node);
}

void tree_free(struct tree *tree)
{
    free_nodes(tree->root);
    tree->root = NULL;
}
