/*
 * An entry is written as a directory of its own among the drafts, and then exchanged with the old one in one
 * step. Its writer holds a lock on the draft, so one that can be locked was left by a writer who was killed.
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

struct folder_store {
    struct store store;
    const char *path;
    int entries; /* buildid/; its lock is over all entries, and over the making and clearing of drafts */
    int drafts;
};

static int open_folder(int at, const char *name)
{
    return at < 0 ? -1 : openat(at, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static int make_folder(int at, const char *name)
{
    return mkdirat(at, name, 0777) && errno != EEXIST ? -1 : open_folder(at, name);
}

static struct error *ask(struct store *base, const char *id, struct entry_state *state)
{
    const struct folder_store *store = (const struct folder_store *)base;
    AUTO_CLOSE int entry = open_folder(store->entries, id);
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

static void remove_draft(int drafts, const char *name)
{
    const int draft = open_folder(drafts, name);
    AUTO(directory) DIR *directory = draft < 0 ? NULL : fdopendir(draft);

    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        unlinkat(draft, entry->d_name, 0);
    unlinkat(drafts, name, AT_REMOVEDIR);
}

static void clear_abandoned_drafts(const struct folder_store *store)
{
    AUTO(directory) DIR *drafts = file_open_directory(store->drafts, ".");

    for (const struct dirent *entry; drafts && (entry = readdir(drafts));) {
        AUTO_CLOSE int draft = entry->d_name[0] == '.' ? -1 : open_folder(store->drafts, entry->d_name);

        if (draft >= 0 && !flock(draft, LOCK_EX | LOCK_NB))
            remove_draft(store->drafts, entry->d_name);
    }
}

/* From `source`, or else `text`. */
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

/* With the lock held. Where directories cannot be exchanged, as on NFS,
 * the files go one by one and the metadata last. */
static bool publish(const struct folder_store *store, int draft, const char *draft_name, const char *id)
{
    AUTO_CLOSE int old = open_folder(store->entries, id);
    bool is_complete = true;

    if (old < 0)
        return !renameat(store->drafts, draft_name, store->entries, id);
    for (size_t i = 0; i < ARRAY_SIZE(entry_names); i++)
        is_complete &=
            !linkat(old, entry_names[i], draft, entry_names[i], 0) || errno == EEXIST || errno == ENOENT;
    if (is_complete && !renameat2(store->drafts, draft_name, store->entries, id, RENAME_EXCHANGE))
        return true;
    for (size_t i = 0; i < ARRAY_SIZE(entry_names); i++)
        if (renameat(draft, entry_names[i], old, entry_names[i]) && errno != ENOENT)
            return false;
    return true;
}

static struct error *fill_and_publish(struct folder_store *store, int draft, const char *draft_name,
                                      const char *id, struct entry_state expected,
                                      const struct entry_files *files, bool *was_put)
{
    struct entry_state state;

    if (draft < 0 || (files->symbols >= 0 && !write_file(draft, ENTRY_SYMBOLS, files->symbols, NULL)) ||
        (files->program >= 0 && !write_file(draft, ENTRY_PROGRAM, files->program, NULL)) ||
        (files->metadata && !write_file(draft, ENTRY_METADATA, -1, files->metadata)))
        return error_errno(errno, "cannot write to %s", store->path);
    flock(store->entries, LOCK_EX);
    TRY(ask(&store->store, id, &state));
    *was_put = state.exists == expected.exists && state.rank == expected.rank &&
               state.has_program == expected.has_program && state.lacks_metadata == expected.lacks_metadata;
    if (*was_put && !publish(store, draft, draft_name, id))
        return error_errno(errno, "cannot write to %s", store->path);
    return NULL;
}

static struct error *put(struct store *base, const char *id, struct entry_state expected,
                         const struct entry_files *files, bool *was_put)
{
    struct folder_store *store = (struct folder_store *)base;
    char name[64];

    snprintf(name, sizeof(name), "%d-%" PRIx64, getpid(), clock_now());
    flock(store->entries, LOCK_EX);
    clear_abandoned_drafts(store);

    AUTO_CLOSE int draft = make_folder(store->drafts, name);
    if (draft >= 0) {
        flock(draft, LOCK_EX);
        flock(store->entries, LOCK_UN);
    }

    struct error *error = fill_and_publish(store, draft, name, id, expected, files, was_put);
    remove_draft(store->drafts, name);
    flock(store->entries, LOCK_UN);
    return error;
}

static void free_store(struct store *base)
{
    struct folder_store *store = (struct folder_store *)base;

    close_if_open(&store->entries);
    close_if_open(&store->drafts);
    free(store);
}

static struct error *open_for_writing(struct folder_store *store, const char *path)
{
    AUTO_CLOSE int directory = -1;

    TRY(destination_make_directory(path, &directory));
    if ((store->entries = make_folder(directory, "buildid")) < 0)
        return error_errno(errno, "cannot write %s/buildid", path);
    if ((store->drafts = make_folder(directory, STORE_DRAFTS)) < 0 ||
        faccessat(store->drafts, ".", W_OK, AT_EACCESS))
        return error_errno(errno, "cannot write %s/" STORE_DRAFTS, path);
    return NULL;
}

struct error *directory_store_open(const char *path, bool read_only, struct store **result)
{
    struct folder_store *store = malloc(sizeof(*store));

    TRY_ALLOC(store);
    *store = (struct folder_store){{ask, put, free_store}, path, -1, -1};

    AUTO(store) struct store *owned = &store->store;
    if (read_only) {
        AUTO_CLOSE int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        store->entries = open_folder(directory, "buildid");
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
