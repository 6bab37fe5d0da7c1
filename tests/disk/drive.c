#include "tests/disk/drive.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/invariant.h"
#include "base/memory.h"
#include "base/vector.h"
#include "tests/support/scratch.h"

struct link {
    char name[NAME_MAX + 1];
    struct node *node;
};
typedef VECTOR(struct link) links;

/* It stays open, so that it can be read once it has lost its name, and keeps its number. */
struct node {
    int file;
    ino_t inode;
    bool is_folder;
    struct buffer bytes; /* Durable, as are the links. */
    links links;
};

struct drive {
    VECTOR(struct node *) nodes; /* The first is the root. */
};

static struct node *find_node(const struct drive *drive, ino_t inode)
{
    VECTOR_EACH (node, &drive->nodes)
        if ((*node)->inode == inode)
            return *node;
    return NULL;
}

/* NULL if it has just been removed. */
static struct node *node_at(struct drive *drive, int folder, const char *name)
{
    struct stat about;
    int file = openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (file < 0 || fstat(file, &about))
        return NULL;
    struct node *node = find_node(drive, about.st_ino);
    if (node) {
        close(file);
        return node;
    }
    node = memory_new(sizeof *node);
    *node = (struct node){.file = file, .inode = about.st_ino, .is_folder = S_ISDIR(about.st_mode)};
    VECTOR_PUSH(&drive->nodes, node);
    return node;
}

static links list_now(struct drive *drive, const struct node *folder)
{
    links found = {0};
    DIR *listing = fdopendir(openat(folder->file, ".", O_RDONLY | O_CLOEXEC));
    INVARIANT(listing);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct link link = {0};
        memcpy(link.name, entry->d_name, strlen(entry->d_name));
        if (*link.name != '.' && (link.node = node_at(drive, folder->file, link.name)))
            VECTOR_PUSH(&found, link);
    }
    closedir(listing);
    return found;
}

static void resize(struct buffer *bytes, size_t size)
{
    size_t extra = size > bytes->size ? size - bytes->size : 0;
    memset(buffer_extend(bytes, extra), 0, extra);
    bytes->size = size;
}

static struct buffer read_now(const struct node *node)
{
    struct stat about;
    struct buffer bytes = {0};
    INVARIANT(!fstat(node->file, &about));
    resize(&bytes, (size_t)about.st_size);
    INVARIANT(pread(node->file, bytes.data, bytes.size, 0) >= 0);
    return bytes;
}

struct drive *drive_new(const char *folder)
{
    struct drive *drive = memory_new(sizeof *drive);
    INVARIANT(node_at(drive, AT_FDCWD, folder));
    return drive;
}

void drive_free(void *drive)
{
    struct drive *old = drive;
    VECTOR_EACH (node, &old->nodes) {
        close((*node)->file);
        buffer_free(&(*node)->bytes);
        VECTOR_FREE(&(*node)->links);
        free(*node);
    }
    VECTOR_FREE(&old->nodes);
    free(old);
}

bool drive_holds(struct drive *drive, ino_t inode)
{
    for (size_t i = 0; i < drive->nodes.count && !find_node(drive, inode); i++) {
        links found = {0};
        if (drive->nodes.items[i]->is_folder)
            found = list_now(drive, drive->nodes.items[i]);
        VECTOR_FREE(&found);
    }
    return find_node(drive, inode);
}

void drive_sync(struct drive *drive, struct sync sync)
{
    struct node *node = find_node(drive, sync.inode);
    if (node->is_folder) {
        VECTOR_FREE(&node->links);
        node->links = list_now(drive, node);
        return;
    }
    struct buffer now = read_now(node);
    if (!sync.size || node->bytes.size < sync.offset + sync.size)
        resize(&node->bytes, sync.size ? sync.offset + sync.size : now.size);
    memcpy(node->bytes.data + sync.offset, now.data + sync.offset,
           sync.size ? sync.size : now.size);
    buffer_free(&now);
}

/* ---- Images */

struct imaging {
    struct drive *drive;
    struct luck luck;
    struct random *random;
};

static void write_file(struct imaging *imaging, const struct node *node, int file)
{
    struct buffer now = read_now(node), image = {0};
    size_t piece = imaging->luck.tear_bytes;
    buffer_put(&image, buffer_slice(&node->bytes));
    if (random_chance(imaging->random, imaging->luck.sizes))
        resize(&image, now.size);
    size_t shared = image.size < now.size ? image.size : now.size;
    for (size_t at = 0; at < shared; at += piece)
        if (random_chance(imaging->random, imaging->luck.writes))
            memcpy(image.data + at, now.data + at, shared - at < piece ? shared - at : piece);
    INVARIANT(write(file, image.data, image.size) == (ssize_t)image.size);
    buffer_free(&now);
    buffer_free(&image);
}

static struct node *linked_as(const links *list, const char *name)
{
    VECTOR_EACH (link, list)
        if (strcmp(link->name, name) == 0)
            return link->node;
    return NULL;
}

static void write_node(struct imaging *imaging, const struct node *node, int folder,
                       const char *name);

static void write_folder(struct imaging *imaging, const struct node *node, int folder)
{
    links now = list_now(imaging->drive, node);
    VECTOR_EACH (link, &now)
        write_node(imaging,
                   random_chance(imaging->random, imaging->luck.names)
                       ? link->node
                       : linked_as(&node->links, link->name),
                   folder, link->name);
    VECTOR_EACH (link, &node->links)
        if (!linked_as(&now, link->name) && !random_chance(imaging->random, imaging->luck.names))
            write_node(imaging, link->node, folder, link->name);
    VECTOR_FREE(&now);
}

static void write_node(struct imaging *imaging, const struct node *node, int folder,
                       const char *name)
{
    if (!node)
        return;
    INVARIANT(!node->is_folder || !mkdirat(folder, name, 0700));
    int file = openat(folder, name, O_CLOEXEC | (node->is_folder ? 0 : O_WRONLY | O_CREAT), 0600);
    INVARIANT(file >= 0);
    (node->is_folder ? write_folder : write_file)(imaging, node, file);
    close(file);
}

void drive_write_image(struct drive *drive, struct luck luck, struct random *random,
                       const char *path)
{
    scratch_remove(path);
    write_node(&(struct imaging){drive, luck, random}, drive->nodes.items[0], AT_FDCWD, path);
}
