/* An ordered set of borrowed nodes that also knows each node's rank: a weight-balanced tree, empty
 * when zeroed. Embed the node first in your own struct. One thread at a time. */
#pragma once

#include "base/slice.h"

struct tree_node {
    struct slice key; /* Unique in its tree, and compared as bytes. */
    struct tree_node *child[2];
    size_t size; /* Nodes in this subtree. */
};

struct tree {
    struct tree_node *root;
    /* If set, is called for a node whenever what is below it has changed, lowest first. */
    void (*summarise)(struct tree_node *node);
};

static inline size_t tree_size(const struct tree *tree)
{
    return tree->root ? tree->root->size : 0;
}

/* A node of `size` zeroed bytes followed by its own copy of the key; release it with free().
 * NULL when out of memory. */
void *tree_node_new(size_t size, struct slice key);

void tree_insert(struct tree *tree, struct tree_node *node);
void *tree_remove(struct tree *tree, struct slice key); /* Returns the node, or NULL. */
void *tree_find(const struct tree *tree, struct slice key);
size_t tree_rank(const struct tree *tree, struct slice key); /* How many keys are less. */
void *tree_at(const struct tree *tree, size_t rank);         /* NULL past the end. */

/* Empties a tree whose nodes all came from tree_node_new(). */
void tree_free(struct tree *tree);
