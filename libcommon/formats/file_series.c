#include "formats/file_series.h"

#include <errno.h>

#include "base/destination.h"
#include "base/file.h"

enum {
    MOST_ATTEMPTS = 16, /* at a name that no other process takes first */
};

void file_series_deinit(struct file_series *series)
{
    VECTOR_FOR_EACH (file, &series->written)
        free(file->path);
    free(series->written.items);
    text_deinit(&series->path);
}

struct error *file_series_check(const struct file_series *series)
{
    SCOPED(text) struct text path = {0};
    AUTO(output) struct output *output = NULL;
    struct stat status;

    if (!stat(series->pattern, &status) && !S_ISREG(status.st_mode))
        return error_new("%s is no regular file, and each recording needs a new one; choose another -o",
                         series->pattern);
    TRY(rotation_name(series->pattern, clock_to_unix(clock_now()), &path));
    return output_open(text_string(&path), -1, &output);
}

static struct error *write_file(struct file_series *series, const struct format *format,
                                const struct report *report, struct stat *status)
{
    AUTO(output) struct output *output = NULL;

    TRY(rotation_next(&series->rotation, series->pattern, report->end, &series->path));
    TRY(output_open_regular(text_string(&series->path), &output));
    TRY(format->write(report, output_stream(output)));
    TRY(output_flush(output));
    if (fstat(output_fd(output), status))
        return error_errno(errno, "cannot write %s", text_string(&series->path));
    return output_commit_new(output);
}

/* An inode's number alone may have gone to another file since. */
static void remove_if_unchanged(const struct written_file *file)
{
    SCOPED(destination) struct destination found = {.directory = -1, .file = -1};
    AUTO(error) struct error *error = destination_find(&found, file->path);
    struct stat status;

    if (!error && !lstat(file->path, &status) && S_ISREG(status.st_mode) && found.file >= 0 &&
        found.status.st_dev == file->status.st_dev && found.status.st_ino == file->status.st_ino &&
        found.status.st_size == file->status.st_size &&
        timestamps_equal(found.status.st_mtim, file->status.st_mtim))
        unlinkat(found.directory, found.name, 0);
}

struct error *file_series_write(struct file_series *series, const struct format *format,
                                const struct report *report)
{
    struct written_file file = {0};
    struct error *error = write_file(series, format, report, &file.status);

    for (int attempts = 1; error && error->code == EEXIST && attempts < MOST_ATTEMPTS; attempts++) {
        error_free(error);
        error = write_file(series, format, report, &file.status);
    }
    if (error || !series->keep)
        return error;
    TRY_ALLOC(VECTOR_RESERVE(&series->written, series->written.count + 1) &&
              (file.path = strdup(text_string(&series->path))));
    series->written.items[series->written.count++] = file;
    if (series->written.count > series->keep) {
        remove_if_unchanged(series->written.items);
        free(series->written.items->path);
        VECTOR_REMOVE_FIRST(&series->written, 1);
    }
    return NULL;
}
