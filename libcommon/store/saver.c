#include "store/saver.h"

#include <fcntl.h>

#include "base/interner.h"
#include "store/publish.h"

/* Past this they are saved at once, so as not to run out of descriptors. */
#define MAX_HELD 128

struct saver {
    struct publishing publishing;
    struct interner keys; /* of the files that have been held */
    VECTOR(struct module) held;
    struct text warnings;
    bool has_failed;
};

static void on_published(void *context, const struct publication *done)
{
    struct saver *saver = context;

    if (done->split_problem) {
        text_append(&saver->warnings, "--save-symbols: ");
        publication_describe_split_problem(done, &saver->warnings);
        text_append(&saver->warnings, "\n");
    }
}

struct error *saver_new(const char *directory, struct locator *locator, struct saver **result)
{
    AUTO_FREE struct saver *saver = malloc(sizeof(*saver));

    TRY_ALLOC(saver);
    *saver = (struct saver){.publishing = {.locator = locator,
                                           .options = {.go_table = true, .dynamic_symbols = true},
                                           .tell = on_published,
                                           .context = saver}};
    TRY(directory_store_open(directory, false, &saver->publishing.store));
    *result = TAKE(saver);
    return NULL;
}

static void close_held(struct saver *saver)
{
    VECTOR_FOR_EACH (module, &saver->held) {
        object_free(module->object);
        close_if_open(&module->root);
    }
    saver->held.count = 0;
}

void saver_free(struct saver *saver)
{
    if (!saver)
        return;
    close_held(saver);
    free(saver->held.items);
    store_free(saver->publishing.store);
    interner_deinit(&saver->keys);
    text_deinit(&saver->warnings);
    free(saver);
}

static void fail(struct saver *saver, struct error *error)
{
    if (!error)
        return;
    text_append(&saver->warnings, "--save-symbols: ");
    text_append_escaped(&saver->warnings, error->message);
    text_append(&saver->warnings, "\n");
    saver->has_failed = true;
    error_free(error);
}

static void save_all(struct saver *saver)
{
    VECTOR_FOR_EACH (module, &saver->held)
        fail(saver, publish_module(&saver->publishing, module));
    close_held(saver);
}

struct error *saver_hold(void *context, const struct module *module)
{
    struct saver *saver = context;
    const size_t before = saver->keys.entries.count;
    struct module copy = *module;

    if (!module->object || !object_is_intact(module->object))
        return NULL;

    const struct identity identity = module_identity(module);
    TRY_ALLOC(interner_string(&saver->keys, identity_key(&identity).text) &&
              VECTOR_RESERVE(&saver->held, MAX_HELD));
    if (saver->keys.entries.count == before)
        return NULL;
    if (saver->held.count == MAX_HELD)
        save_all(saver);

    struct error *error = object_from_fd(fcntl(module->object->fd, F_DUPFD_CLOEXEC, 0), &copy.object);
    if (error) {
        fail(saver, error_context(error, "%s", module->path));
        return NULL;
    }
    copy.root = module->root < 0 ? -1 : fcntl(module->root, F_DUPFD_CLOEXEC, 0);
    saver->held.items[saver->held.count++] = copy;
    return NULL;
}

bool saver_flush(struct saver *saver, struct text *warnings)
{
    save_all(saver);
    text_append(warnings, text_string(&saver->warnings));
    text_clear(&saver->warnings);
    return !saver->has_failed;
}
