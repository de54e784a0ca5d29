/* Debug files from the servers in DEBUGINFOD_URLS. libdebuginfod is opened only once one is wanted. */
#pragma once

#include "elf/object.h"

/* Called as a download progresses; `total` is 0 while unknown. */
struct download_progress {
    void (*show)(void *context, const char *name, uint64_t done, uint64_t total);
    void *context;
};

struct downloader;

/* Returns NULL if no servers are set, or memory ran out. */
struct downloader *downloader_new(struct download_progress progress);
void downloader_free(struct downloader *downloader);

/* Returns the debug file with that build id, or NULL. `name` is for the progress line. */
struct object *downloader_fetch(struct downloader *downloader, const struct build_id *id, const char *name);

/* Returns why downloads have been given up, or NULL. */
const char *downloader_error(const struct downloader *downloader);
