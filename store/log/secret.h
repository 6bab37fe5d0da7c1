/* The size of a data folder's secret, for those who need nothing else of disk.h. */
#pragma once

enum { STORE_SECRET_BYTES = 32 };
