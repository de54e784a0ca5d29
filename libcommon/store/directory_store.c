/*
 * A store in a local directory. An entry is written to a staging directory of its own, and then exchanged
 * with the old entry atomically. Its writer holds a lock on the staging directory, so one that can be locked
 * was left by a writer that was killed.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/sendfile.h>

#include "base/clock.h"
#include "base/destination.h"
#include "base/file.h"
#include "store/extract.h"
#include "store/store.h"
#include "symbols/debug_file.h"

static const char *const entry_names[] = {ENTRY_SYMBOLS, ENTRY_PROGRAM, ENTRY_METADATA};

struct directory_store {
    struct store store;
    const char *path;
    int entries; /* buildid/; its lock covers all entries, and making and clearing staging directories */
    int staging;
};

static int open_directory(int at, const char *name)
{
    return at < 0 ? -1 : openat(at, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static int make_directory(int at, const char *name)
{
    return mkdirat(at, name, 0777) && errno != EEXIST ? -1 : open_directory(at, name);
}

static struct error *query(struct store *base, const char *id, struct entry_state *state)
{
    const struct directory_store *store = (const struct directory_store *)base;
    AUTO_CLOSE int entry = open_directory(store->entries, id);
    AUTO_CLOSE int metadata = entry < 0 ? -1 : file_open_regular(entry, ENTRY_METADATA);
    AUTO_CLOSE int symbols = entry < 0 ? -1 : file_open_regular(entry, ENTRY_SYMBOLS);
    AUTO_FREE char *text = calloc(1, ENTRY_MAX_METADATA + 1);

    *state = (struct entry_state){0};
    TRY_ALLOC(text);
    if (metadata >= 0 && read(metadata, text, ENTRY_MAX_METADATA) > 0)
        TRY(entry_parse(text, state));

    /* Whatever the metadata says, symbols that are gone or damaged are to be replaced. */
    const struct entry_state found =
        symbols < 0 ? (struct entry_state){0} : state_of_symbols(take_fd(&symbols));
    if (!found.exists || !state->exists)
        *state = found;
    state->has_program = state->exists && !faccessat(entry, ENTRY_PROGRAM, F_OK, 0);
    return NULL;
}

static void remove_staged(int staging, const char *name)
{
    const int staged = open_directory(staging, name);
    AUTO(directory) DIR *directory = staged < 0 ? NULL : fdopendir(staged);

    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        unlinkat(staged, entry->d_name, 0);
    unlinkat(staging, name, AT_REMOVEDIR);
}

static void remove_abandoned(const struct directory_store *store)
{
    AUTO(directory) DIR *staging = file_open_directory(store->staging, ".");

    for (const struct dirent *entry; staging && (entry = readdir(staging));) {
        AUTO_CLOSE int staged = entry->d_name[0] == '.' ? -1 : open_directory(store->staging, entry->d_name);

        if (staged >= 0 && !flock(staged, LOCK_EX | LOCK_NB))
            remove_staged(store->staging, entry->d_name);
    }
}

/* Copies the file `source` or, if that is -1, writes `text`. */
static bool write_file(int directory, const char *name, int source, const char *text)
{
    AUTO_CLOSE int file = openat(directory, name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    ssize_t moved = 1;

    for (off_t offset = 0; file >= 0 && source >= 0 && moved > 0;)
        moved = sendfile(file, source, &offset, 1 << 30);
    if (file >= 0 && text)
        moved = dprintf(file, "%s", text);
    return file >= 0 && moved >= 0 && !fsync(file);
}

/* With the lock held. Without RENAME_EXCHANGE, as on NFS, files move one by one, the metadata last. */
static bool publish(const struct directory_store *store, int staged, const char *staged_name, const char *id)
{
    AUTO_CLOSE int old = open_directory(store->entries, id);
    bool is_complete = true;

    if (old < 0)
        return !renameat(store->staging, staged_name, store->entries, id);
    for (size_t i = 0; i < ARRAY_SIZE(entry_names); i++)
        is_complete &=
            !linkat(old, entry_names[i], staged, entry_names[i], 0) || errno == EEXIST || errno == ENOENT;
    if (is_complete && !renameat2(store->staging, staged_name, store->entries, id, RENAME_EXCHANGE))
        return true;
    for (size_t i = 0; i < ARRAY_SIZE(entry_names); i++)
        if (renameat(staged, entry_names[i], old, entry_names[i]) && errno != ENOENT)
            return false;
    return true;
}

static struct error *fill_and_publish(struct directory_store *store, int staged, const char *staged_name,
                                      const char *id, struct entry_state expected,
                                      const struct entry_files *files, bool *was_put)
{
    struct entry_state state;

    if (staged < 0 || (files->symbols >= 0 && !write_file(staged, ENTRY_SYMBOLS, files->symbols, NULL)) ||
        (files->program >= 0 && !write_file(staged, ENTRY_PROGRAM, files->program, NULL)) ||
        (files->metadata && !write_file(staged, ENTRY_METADATA, -1, files->metadata)))
        return error_errno(errno, "cannot write to %s", store->path);
    flock(store->entries, LOCK_EX);
    TRY(query(&store->store, id, &state));
    *was_put = state.exists == expected.exists && state.rank == expected.rank &&
               state.split_units == expected.split_units && state.has_program == expected.has_program &&
               state.lacks_metadata == expected.lacks_metadata;
    if (*was_put && !publish(store, staged, staged_name, id))
        return error_errno(errno, "cannot write to %s", store->path);
    return NULL;
}

static struct error *put(struct store *base, const char *id, struct entry_state expected,
                         const struct entry_files *files, bool *was_put)
{
    struct directory_store *store = (struct directory_store *)base;
    char name[64];

    snprintf(name, sizeof(name), "%d-%" PRIx64, getpid(), clock_now());
    flock(store->entries, LOCK_EX);
    remove_abandoned(store);

    AUTO_CLOSE int staged = make_directory(store->staging, name);
    if (staged >= 0) {
        flock(staged, LOCK_EX);
        flock(store->entries, LOCK_UN);
    }

    struct error *error = fill_and_publish(store, staged, name, id, expected, files, was_put);
    remove_staged(store->staging, name);
    flock(store->entries, LOCK_UN);
    return error;
}

static void free_store(struct store *base)
{
    struct directory_store *store = (struct directory_store *)base;

    close_if_open(&store->entries);
    close_if_open(&store->staging);
    free(store);
}

static struct error *open_for_writing(struct directory_store *store, const char *path)
{
    AUTO_CLOSE int directory = -1;

    TRY(destination_make_directory(path, &directory));
    if ((store->entries = make_directory(directory, "buildid")) < 0)
        return error_errno(errno, "cannot write %s/buildid", path);
    if ((store->staging = make_directory(directory, STORE_STAGING_DIRECTORY)) < 0 ||
        faccessat(store->staging, ".", W_OK, AT_EACCESS))
        return error_errno(errno, "cannot write %s/" STORE_STAGING_DIRECTORY, path);
    return NULL;
}

struct error *directory_store_open(const char *path, bool read_only, struct store **result)
{
    struct directory_store *store = malloc(sizeof(*store));

    TRY_ALLOC(store);
    *store = (struct directory_store){{query, put, free_store}, path, -1, -1};

    AUTO(store) struct store *owned = &store->store;
    if (read_only) {
        AUTO_CLOSE int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        store->entries = open_directory(directory, "buildid");
    } else {
        struct error *error = open_for_writing(store, path);

        if (error && (error->code == EMFILE || error->code == ENOSPC || error->code == EDQUOT))
            return error_context(error, "cannot make a symbol store in %s", path);
        if (error)
            return error_advise(error_context(error, "cannot make a symbol store in %s", path),
                                "name a directory that you may write to");
    }
    *result = TAKE(owned);
    return NULL;
}
