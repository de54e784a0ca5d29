/* A store behind a server that takes GET and PUT. The metadata goes last, so an upload that breaks off is
 * completed by the next. */
#include <errno.h>

#include "base/file.h"
#include "store/extract.h"
#include "store/http_client.h"

struct http_store {
    struct store store;
    struct http_client *client;
};

static struct error *ask(struct store *base, const char *id, struct entry_state *state)
{
    struct http_client *client = ((struct http_store *)base)->client;
    SCOPED(text) struct text metadata = {0};
    bool was_found;

    TRY(http_get(client, id, ENTRY_METADATA, -1, &metadata, &was_found));
    TRY(entry_parse(text_string(&metadata), state));
    if (state->exists)
        return NULL;

    AUTO_CLOSE int symbols = file_open_scratch();
    if (symbols < 0)
        return error_errno(errno, "cannot make a temporary file");
    TRY(http_get(client, id, ENTRY_SYMBOLS, symbols, NULL, &was_found));
    if (was_found)
        *state = state_of_symbols(take_fd(&symbols));
    return NULL;
}

static struct error *put(struct store *base, const char *id, struct entry_state expected,
                         const struct entry_files *files, bool *was_put)
{
    struct http_client *client = ((struct http_store *)base)->client;

    (void)expected;
    if (files->program >= 0)
        TRY(http_put(client, id, ENTRY_PROGRAM, files->program, NULL));
    if (files->symbols >= 0)
        TRY(http_put(client, id, ENTRY_SYMBOLS, files->symbols, NULL));
    if (files->metadata)
        TRY(http_put(client, id, ENTRY_METADATA, -1, files->metadata));
    *was_put = true;
    return NULL;
}

static void free_store(struct store *base)
{
    http_client_free(((struct http_store *)base)->client);
    free(base);
}

struct error *http_store_open(const struct http_options *options, struct store **result)
{
    AUTO_FREE struct http_store *store = malloc(sizeof(*store));

    TRY_ALLOC(store);
    store->store = (struct store){ask, put, free_store};
    TRY(http_client_new(options, &store->client));
    *result = (struct store *)TAKE(store);
    return NULL;
}
