#include "tests/disk/power.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/disk/drive.h"
#include "tests/support/scratch.h"

enum { SECTOR_BYTES = 512, PAGE_BYTES = 4096, WAITING_MAX = 16 };

static const struct luck extremes[] = {
    {.names = 0, .sizes = 0, .writes = 0, .tear_bytes = PAGE_BYTES},
    {.names = 100, .sizes = 100, .writes = 0, .tear_bytes = PAGE_BYTES},
    {.names = 100, .sizes = 100, .writes = 100, .tear_bytes = PAGE_BYTES},
};

static const struct luck tosses[] = {
    {.names = 50, .sizes = 50, .writes = 50, .tear_bytes = PAGE_BYTES},
    {.names = 80, .sizes = 80, .writes = 80, .tear_bytes = SECTOR_BYTES},
};

static struct {
    image_judge *judge;
    const char *image;
    struct seeds seeds;
    int listener;
    pthread_t thread;

    pthread_mutex_t lock; /* For all below. */
    struct drive *drive;
    unsigned cuts;
    unsigned images;
    struct error fault; /* The first. */
    struct sync doomed;
} power = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void try_image(struct luck luck, uint64_t seed)
{
    struct error error;
    if (power.fault.code)
        return;
    drive_write_image(power.drive, luck, &(struct random){seed, (uint64_t)power.cuts << 32},
                      power.image);
    power.images++;
    if (power.judge(power.image, &error))
        error_set(&power.fault, ERROR_CORRUPT, "cut %u, with %u%% of names and %u%% of writes: %s",
                  power.cuts, luck.names, luck.writes, error.message);
}

static void try_cut(void)
{
    power.cuts++;
    for (size_t i = 0; i < COUNT_OF(extremes); i++)
        try_image(extremes[i], 0);
    for (uint64_t seed = power.seeds.first; seed <= power.seeds.last; seed++)
        for (size_t i = 0; i < COUNT_OF(tosses); i++)
            try_image(tosses[i], seed);
}

static int perform(struct sync sync)
{
    if (!drive_holds(power.drive, sync.inode))
        return 0;
    try_cut();
    if (sync.inode == power.doomed.inode && !sync.size == !power.doomed.size) {
        power.doomed.inode = 0;
        return EIO;
    }
    drive_sync(power.drive, sync);
    return 0;
}

static void *answer_syncs(void *unused)
{
    for (int link; (link = accept4(power.listener, NULL, NULL, SOCK_CLOEXEC)) >= 0; close(link)) {
        struct sync sync;
        if (recv(link, &sync, sizeof sync, 0) != sizeof sync)
            continue;
        pthread_mutex_lock(&power.lock);
        int answer = perform(sync);
        pthread_mutex_unlock(&power.lock);
        send(link, &answer, sizeof answer, MSG_NOSIGNAL);
    }
    return unused;
}

static void stop_answering(void *unused)
{
    (void)unused;
    shutdown(power.listener, SHUT_RDWR);
    pthread_join(power.thread, NULL);
    close(power.listener);
}

const char *power_begin(image_judge *judge)
{
    const char *folder = scratch_folder(), *ours = scratch_folder();
    power.judge = judge;
    power.image = scratch_printf("%s/image", ours);
    power.seeds = random_seeds(1);
    power.drive = scratch_keep(drive_new(folder), drive_free);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "%s/syncs", ours);
    power.listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    cr_assert(!bind(power.listener, (struct sockaddr *)&address, sizeof address) &&
              !listen(power.listener, WAITING_MAX) &&
              !pthread_create(&power.thread, NULL, answer_syncs, NULL));
    scratch_keep(&power, stop_answering);
    setenv(SYNC_SOCKET, address.sun_path, 1);
    setenv("LD_PRELOAD", SYNC_SHIM, 1);
    setenv("ASAN_OPTIONS", "abort_on_error=1:verify_asan_link_order=0", 1);
    return folder;
}

void power_try_cut(void)
{
    pthread_mutex_lock(&power.lock);
    try_cut();
    struct error fault = power.fault;
    unsigned cuts = power.cuts, images = power.images;
    pthread_mutex_unlock(&power.lock);
    cr_assert_not(fault.code, "%s", fault.message);
    cr_assert_gt(cuts, 1, "no sync was seen");
    cr_log_info("so far %u cuts and %u images", cuts, images);
}

void power_fail_sync(const char *path, bool is_of_one_write)
{
    struct stat about;
    cr_assert_eq(stat(path, &about), 0);
    pthread_mutex_lock(&power.lock);
    power.doomed = (struct sync){.inode = about.st_ino, .size = is_of_one_write};
    pthread_mutex_unlock(&power.lock);
}
