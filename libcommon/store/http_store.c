/*
 * A store behind a server that takes GET and PUT. The metadata goes last, so an upload that breaks off is
 * made again. Redirects are not followed, since they would carry the secret headers to wherever they lead.
 */
#include <ctype.h>
#include <curl/curl.h>
#include <errno.h>

#include "base/clock.h"
#include "store/store.h"

enum {
    HTTP_NOT_FOUND = 404,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_SERVER_ERROR = 500,
    LONGEST_QUOTE = 120,
};

#define FIRST_PAUSE (SECOND / 2)
#define LONGEST_PAUSE (30 * SECOND)

struct http_store {
    struct store store;
    const struct http_options *options;
    CURL *curl;
    struct curl_slist *headers;
    struct text base;  /* the URL, without a last slash */
    struct text shown; /* the same without any password or query, for messages */
    const char *query;
    char trouble[CURL_ERROR_SIZE];
};

struct request {
    const char *method;
    const char *id;
    const char *name;
    int file;         /* the body of a PUT; or -1, and then it is ... */
    const char *text; /* ... this */
    uint64_t sent;
    long status;
    struct text answer;
};

static void request_deinit(struct request *request)
{
    text_deinit(&request->answer);
}

static size_t take_answer(const char *bytes, size_t size, size_t count, void *context)
{
    struct request *request = context;

    text_append_bytes(&request->answer, bytes,
                      MIN(size * count, ENTRY_MAX_METADATA - request->answer.chars.count));
    return size * count;
}

static size_t give_body(char *buffer, size_t size, size_t count, void *context)
{
    struct request *request = context;
    const ssize_t length = request->text ? (ssize_t)strnlen(request->text + request->sent, size * count)
                                         : pread(request->file, buffer, size * count, (off_t)request->sent);

    if (length < 0)
        return CURL_READFUNC_ABORT;
    if (request->text)
        memcpy(buffer, request->text + request->sent, (size_t)length);
    request->sent += (uint64_t)length;
    return (size_t)length;
}

static int rewind_body(void *context, curl_off_t offset, int origin)
{
    ((struct request *)context)->sent = (uint64_t)offset;
    return origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_CANTSEEK;
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send, curl_off_t sent)
{
    const struct http_options *options = context;

    (void)to_get, (void)got;
    if (options->progress && to_send > 0)
        options->progress(options->context, (uint64_t)sent, (uint64_t)to_send);
    return 0;
}

static void prepare(struct http_store *store, struct request *request, const char *url)
{
    const struct http_options *options = store->options;
    const bool is_put = !strcmp(request->method, "PUT");
    CURL *curl = store->curl;
    struct stat body = {.st_size = request->text ? (off_t)strlen(request->text) : 0};

    if (request->file >= 0)
        fstat(request->file, &body);
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "wholestack/" WHOLESTACK_VERSION);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, store->headers);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, store->trouble);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)options->timeout);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)options->timeout);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1024L);
    /* Without a body to send, only a server that never stops can take longer. */
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)options->timeout * 2 + (long)(body.st_size / 1024));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_answer);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, request);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)!strcmp(request->method, "HEAD"));
    if (options->certificates)
        curl_easy_setopt(curl, CURLOPT_CAINFO, options->certificates);
    if (!is_put)
        return;
    curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)body.st_size);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, give_body);
    curl_easy_setopt(curl, CURLOPT_READDATA, request);
    curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, rewind_body);
    curl_easy_setopt(curl, CURLOPT_SEEKDATA, request);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, options);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
}

/* A server may well repeat a header that it objects to. */
static bool holds_a_secret(const struct http_store *store, const char *answer)
{
    for (const struct curl_slist *header = store->headers; header; header = header->next) {
        const char *space = strrchr(header->data, ' '),
                   *secret = space ? space + 1 : strchrnul(header->data, ':') + 1;

        if (*secret && strstr(answer, secret))
            return true;
    }
    return strcmp(text_string(&store->base), text_string(&store->shown)) != 0 || *store->query;
}

/* Appends the start of the answer's words, without markup. */
static void quote(const char *answer, struct text *words)
{
    bool in_tag = false, after_space = true;

    for (; *answer && words->chars.count < LONGEST_QUOTE && strncmp(answer, "</title>", 8) != 0; answer++) {
        const bool is_space = in_tag || *answer == '<' || isspace((unsigned char)*answer);

        if (!is_space)
            text_printf(words, "%s%c", after_space ? " " : "", *answer);
        after_space = is_space;
        in_tag = (in_tag || *answer == '<') && *answer != '>';
    }
}

static struct error *refusal(const struct http_store *store, const struct request *request)
{
    SCOPED(text) struct text words = {0};

    if (!holds_a_secret(store, text_string(&request->answer)))
        quote(text_string(&request->answer), &words);

    struct error *error = error_new("%s %s/buildid/%s/%s: the server answered %ld%s%s", request->method,
                                    text_string(&store->shown), request->id, request->name, request->status,
                                    words.chars.count ? ":" : "", text_string(&words));
    if (request->status == 401 || request->status == 403)
        return error_advise(error, "give a token that it accepts, with --token-file or SYMUPLOAD_TOKEN");
    return request->status / 100 == 3 ? error_advise(error, "give --to the address that it leads to") : error;
}

static void pause_before_retry(const struct http_store *store, uint64_t tries)
{
    curl_off_t asked = 0;

    curl_easy_getinfo(store->curl, CURLINFO_RETRY_AFTER, &asked);

    const uint64_t pause = MIN(
        MAX(FIRST_PAUSE << MIN(tries, 16), (uint64_t)MIN(MAX(asked, 0), INT32_MAX) * SECOND), LONGEST_PAUSE);
    nanosleep(&(struct timespec){(time_t)(pause / SECOND), (long)(pause % SECOND)}, NULL);
}

/* Succeeds if the server says yes; or, to a question, that there is no such file. */
static struct error *perform(struct http_store *store, struct request *request)
{
    SCOPED(text) struct text url = {0};

    text_printf(&url, "%s/buildid/%s/%s%s", text_string(&store->base), request->id, request->name,
                store->query);
    for (uint64_t tries = 0;; tries++) {
        request->sent = 0;
        text_clear(&request->answer);
        prepare(store, request, text_string(&url));

        const CURLcode code = curl_easy_perform(store->curl);
        curl_easy_getinfo(store->curl, CURLINFO_RESPONSE_CODE, &request->status);
        /* A refusal may come while the body is still being sent. */
        if (code != CURLE_OK && request->status < 300)
            return error_new("%s %s: %s", request->method, text_string(&store->shown),
                             *store->trouble ? store->trouble : curl_easy_strerror(code));
        if (request->status / 100 == 2 ||
            (request->status == HTTP_NOT_FOUND && strcmp(request->method, "PUT") != 0))
            return NULL;
        if (tries == store->options->retries ||
            (request->status != HTTP_TOO_MANY_REQUESTS && request->status < HTTP_SERVER_ERROR))
            return refusal(store, request);
        pause_before_retry(store, tries);
    }
}

static struct error *exists(struct http_store *store, const char *id, const char *name, bool *result)
{
    SCOPED(request) struct request request = {"HEAD", id, name, .file = -1};

    TRY(perform(store, &request));
    *result = request.status != HTTP_NOT_FOUND;
    return NULL;
}

static struct error *ask(struct store *base, const char *id, struct entry_state *state)
{
    struct http_store *store = (struct http_store *)base;
    SCOPED(request) struct request request = {"GET", id, ENTRY_METADATA, .file = -1};
    bool has_symbols;

    TRY(perform(store, &request));
    TRY(entry_parse(request.status == HTTP_NOT_FOUND ? "" : text_string(&request.answer), state));
    if (state->exists)
        return NULL;

    /* Someone else's, or ours without its metadata. Only the best is sure to be no worse. */
    TRY(exists(store, id, ENTRY_SYMBOLS, &has_symbols));
    if (has_symbols && request.status == HTTP_NOT_FOUND)
        *state = (struct entry_state){.exists = true, .rank = RANK_DEBUG_INFO - 1};
    return NULL;
}

static struct error *put(struct store *base, const char *id, struct entry_state expected,
                         const struct entry_files *files, bool *was_put)
{
    const struct request parts[] = {
        {"PUT", id, ENTRY_PROGRAM, .file = files->program},
        {"PUT", id, ENTRY_SYMBOLS, .file = files->symbols},
        {"PUT", id, ENTRY_METADATA, .file = -1, .text = files->metadata},
    };

    (void)expected;
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        SCOPED(request) struct request request = parts[i];

        if (request.file >= 0 || request.text)
            TRY(perform((struct http_store *)base, &request));
    }
    *was_put = true;
    return NULL;
}

static void free_store(struct store *base)
{
    struct http_store *store = (struct http_store *)base;

    curl_easy_cleanup(store->curl);
    curl_slist_free_all(store->headers);
    text_deinit(&store->base);
    text_deinit(&store->shown);
    free(store);
}

static struct error *add_headers(struct http_store *store, const char *lines)
{
    for (size_t length; *(lines += strspn(lines, "\r\n")); lines += length) {
        length = strcspn(lines, "\r\n");

        AUTO_FREE char *line = strndup(lines, length);
        TRY_ALLOC(line);
        if (!strchr(line, ':') || strcspn(line, ": ") != strcspn(line, ":") || line[0] == ':')
            return error_new("a header is not of the form \"Name: value\"; a bare token goes in --token-file "
                             "or SYMUPLOAD_TOKEN");

        struct curl_slist *longer = curl_slist_append(store->headers, line);
        TRY_ALLOC(longer);
        store->headers = longer;
    }
    return NULL;
}

struct error *http_store_open(const struct http_options *options, struct store **result)
{
    struct http_store *store = malloc(sizeof(*store));

    TRY_ALLOC(store);
    *store = (struct http_store){
        {ask, put, free_store}, options, curl_easy_init(), .query = strchrnul(options->url, '?')};

    AUTO(store) struct store *owned = &store->store;
    const char *url = options->url, *host = strstr(url, "://") + strlen("://"), *end = store->query;
    while (end > host && end[-1] == '/')
        end--;

    const char *at = memrchr(host, '@', (size_t)(end - host)), *public = at ? at + 1 : host;
    text_append_bytes(&store->base, url, (size_t)(end - url));
    text_printf(&store->shown, "%.*s%.*s", (int)(host - url), url, (int)(end - public), public);
    TRY_ALLOC(store->curl && !store->base.failed && !store->shown.failed);
    TRY(add_headers(store, options->headers));
    *result = TAKE(owned);
    return NULL;
}
