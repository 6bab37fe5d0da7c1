/* Power cuts, tried at every sync that the real `freshet` program makes in one folder. While the
 * sync waits, a thread makes images of what the drive might hold, and has each one judged. */
#pragma once

#include "base/error.h"

/* Runs on either thread, so it may not use scratch.h. It may change the image. */
typedef int image_judge(const char *image, struct error *error);

/* Returns the folder. Holds for the programs that the test starts from now on. */
const char *power_begin(image_judge *judge);

/* Tries a cut at this moment too, and fails the test if any image so far was wrong. */
void power_try_cut(void);

/* Makes the next sync of a file fail with EIO: of the whole of it, or else of one write. */
void power_fail_sync(const char *path, bool is_of_one_write);
