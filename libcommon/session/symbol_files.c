#include "session/symbol_files.h"

#include <inttypes.h>

static void show_download(void *console, const char *name, uint64_t done, uint64_t total)
{
    console_status(console, "downloading symbols for %s: %" PRIu64 " of %" PRIu64 " KiB", name, done >> 10,
                   total >> 10);
}

void symbol_files_warn(const struct locator *locator, bool after_run, struct console *console)
{
    SCOPED(text) struct text lines = {0};

    locator_warnings(locator, after_run, &lines);
    console_warn(console, text_string(&lines));
}

struct error *symbol_files_open(const struct options *options, struct console *console,
                                struct locator **result)
{
    struct locator_options files = options->files;

    files.progress = (struct download_progress){.show = show_download, .context = console};
    files.max_memory = options->max_memory;
    TRY(locator_new(&files, result));
    symbol_files_warn(*result, false, console);
    return NULL;
}
