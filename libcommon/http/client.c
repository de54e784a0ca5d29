#include "http/client.h"

#include <ctype.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "http/libcurl.h"

enum {
    MAX_BODY_KEPT = 64 * 1024,
    MAX_QUOTE_LENGTH = 120,
    SECRET_PIECE = 6,
};

#define MAX_RESPONSE_SIZE ((curl_off_t)16 << 30)

struct http_client {
    struct libcurl curl;
    struct http_server server;
    CURL *handle;
    struct curl_slist *headers;
    char *base;  /* the URL, without a last slash or a query */
    char *shown; /* the same without any password, for messages */
    char *query; /* may be NULL */
    bool had_last_slash;

    /* Of the latest request. */
    const struct http_request *request;
    uint64_t transferred; /* of its file or body */
    uint64_t sent;
    struct text answer;
    char failure[CURL_ERROR_SIZE];
};

bool http_is_url(const char *text)
{
    return !strncasecmp(text, "http://", 7) || !strncasecmp(text, "https://", 8);
}

static struct error *add_headers(struct http_client *client, const char *lines)
{
    for (size_t length; *(lines += strspn(lines, "\r\n")); lines += length) {
        length = strcspn(lines, "\r\n");

        AUTO_FREE char *line = strndup(lines, length);
        TRY_ALLOC(line);

        struct curl_slist *longer = client->curl.slist_append(client->headers, line);
        TRY_ALLOC(longer);
        client->headers = longer;
    }
    return NULL;
}

/* Takes the last slashes off. */
static char *url_text(struct http_client *client, CURLU *url)
{
    char *text = NULL;

    client->curl.url_get(url, CURLUPART_URL, &text, 0);
    for (size_t length = text ? strlen(text) : 0; length && text[length - 1] == '/';) {
        text[--length] = '\0';
        client->had_last_slash = true;
    }
    return text;
}

static struct error *parse_url(struct http_client *client, CURLU *url)
{
    const struct libcurl *curl = &client->curl;

    TRY_ALLOC(url);

    const CURLUcode code = curl->url_set(url, CURLUPART_URL, client->server.url, 0);
    if (code)
        return error_usage("%s is no URL: %s; write odd characters as %%XX", client->server.option,
                           curl->url_strerror(code));
    curl->url_get(url, CURLUPART_QUERY, &client->query, 0);
    curl->url_set(url, CURLUPART_QUERY, NULL, 0);
    curl->url_set(url, CURLUPART_FRAGMENT, NULL, 0);
    client->base = url_text(client, url);
    curl->url_set(url, CURLUPART_USER, NULL, 0);
    curl->url_set(url, CURLUPART_PASSWORD, NULL, 0);
    client->shown = url_text(client, url);
    TRY_ALLOC(client->base && client->shown);
    return NULL;
}

struct error *http_client_open(const struct http_server *server, struct http_client **result)
{
    struct libcurl curl;

    TRY(libcurl_load(&curl));

    AUTO(http_client) struct http_client *client = malloc(sizeof(*client));
    TRY_ALLOC(client);
    *client = (struct http_client){.curl = curl, .server = *server, .handle = curl.easy_init()};
    TRY_ALLOC(client->handle);

    CURLU *url = curl.url();
    struct error *error = parse_url(client, url);
    curl.url_cleanup(url);
    TRY(error);
    TRY(add_headers(client, server->headers));
    *result = TAKE(client);
    return NULL;
}

void http_client_free(struct http_client *client)
{
    if (!client)
        return;
    client->curl.easy_cleanup(client->handle);
    client->curl.slist_free_all(client->headers);
    client->curl.free(client->base);
    client->curl.free(client->shown);
    client->curl.free(client->query);
    text_deinit(&client->answer);
    free(client);
}

const char *http_client_name(const struct http_client *client)
{
    return client->shown;
}

static bool is_download(const struct http_request *request)
{
    return request->method == HTTP_GET && request->file >= 0;
}

static size_t write_answer(const char *bytes, size_t size, size_t count, void *context)
{
    struct http_client *client = context;

    text_append_bytes(&client->answer, bytes, MIN(size * count, MAX_BODY_KEPT - client->answer.chars.count));
    if (!is_download(client->request))
        return size * count;

    const ssize_t written = pwrite(client->request->file, bytes, size * count, (off_t)client->transferred);
    client->transferred += size * count;
    return (size_t)MAX(written, 0);
}

static size_t read_body(char *buffer, size_t size, size_t count, void *context)
{
    struct http_client *client = context;
    const struct http_request *request = client->request;
    const ssize_t length = request->file < 0
                               ? (ssize_t)MIN(request->body.size - client->transferred, size * count)
                               : pread(request->file, buffer, size * count, (off_t)client->transferred);

    if (length < 0)
        return CURL_READFUNC_ABORT;
    if (request->file < 0)
        memcpy(buffer, request->body.data + client->transferred, (size_t)length);
    client->transferred += (uint64_t)length;
    client->sent += (uint64_t)length;
    return (size_t)length;
}

static int rewind_body(void *context, curl_off_t offset, int origin)
{
    ((struct http_client *)context)->transferred = (uint64_t)offset;
    return origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_CANTSEEK;
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send, curl_off_t sent)
{
    const struct http_request *request = context;

    (void)to_get, (void)got;
    return !request->progress(request->context, (uint64_t)sent, (uint64_t)to_send);
}

#define SET(option, value) client->curl.easy_setopt(client->handle, CURLOPT_##option, value)

static void prepare_connection(struct http_client *client, const struct http_request *request)
{
    SET(PROTOCOLS_STR, "http,https");
    SET(USERAGENT, "wholestack/" WHOLESTACK_VERSION);
    SET(ERRORBUFFER, client->failure);
    SET(NOSIGNAL, 1L);
    SET(QUICK_EXIT, 1L); /* or giving up would wait for a name server that does not answer */
    SET(TIMEOUT_MS, (long)request->timeout);
    SET(CONNECTTIMEOUT, (long)request->stall_timeout);
    SET(LOW_SPEED_TIME, (long)request->stall_timeout);
    SET(LOW_SPEED_LIMIT, 1024L);
    SET(SSLCERT, client->server.client_certificate);
    SET(SSLKEY, client->server.client_key);
    SET(KEYPASSWD, ""); /* or OpenSSL would ask at the terminal */
    if (client->server.certificates) {
        SET(CAINFO, client->server.certificates);
        SET(CAPATH, NULL);
    }
}

static void prepare_transfer(struct http_client *client, const struct http_request *request)
{
    struct stat body = {.st_size = (off_t)request->body.size};

    SET(MAXFILESIZE_LARGE, MAX_RESPONSE_SIZE);
    SET(WRITEFUNCTION, write_answer);
    SET(WRITEDATA, client);
    SET(XFERINFOFUNCTION, on_progress);
    SET(XFERINFODATA, request);
    SET(NOPROGRESS, (long)!request->progress);
    if (request->method == HTTP_GET)
        return;
    if (request->file >= 0)
        fstat(request->file, &body);
    if (request->method == HTTP_PUT) {
        SET(UPLOAD, 1L);
        SET(INFILESIZE_LARGE, (curl_off_t)body.st_size);
    } else {
        SET(POST, 1L);
        SET(POSTFIELDSIZE_LARGE, (curl_off_t)body.st_size);
    }
    SET(READFUNCTION, read_body);
    SET(READDATA, client);
    SET(SEEKFUNCTION, rewind_body);
    SET(SEEKDATA, client);
}

static enum http_outcome outcome_of(CURLcode code)
{
    switch (code) {
    case CURLE_OK:
        return HTTP_COMPLETE;
    case CURLE_OPERATION_TIMEDOUT:
        return HTTP_TIMED_OUT;
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_PARTIAL_FILE:
        return HTTP_DISCONNECTED;
    case CURLE_PEER_FAILED_VERIFICATION:
        return HTTP_UNTRUSTED;
    default:
        return HTTP_FAILED;
    }
}

static const char *failure_of(const struct http_client *client, CURLcode code)
{
    /* libcurl quotes the whole URL of a proxy that it cannot use, with its password. */
    if (strstr(client->failure, "proxy") && strchr(client->failure, '@'))
        return "the proxy's URL is no good; check http_proxy, https_proxy and all_proxy";
    return *client->failure ? client->failure : client->curl.easy_strerror(code);
}

static struct http_response response_of(const struct http_client *client, CURLcode code)
{
    const struct libcurl *curl = &client->curl;
    struct http_response response = {
        .outcome = outcome_of(code),
        .failure = failure_of(client, code),
        .sent = client->sent,
        .body = text_bytes(&client->answer),
    };
    curl_off_t seconds = 0;

    curl->easy_getinfo(client->handle, CURLINFO_RESPONSE_CODE, &response.status);
    curl->easy_getinfo(client->handle, CURLINFO_CONTENT_TYPE, &response.content_type);
    curl->easy_getinfo(client->handle, CURLINFO_RETRY_AFTER, &seconds);
    response.content_type = response.content_type ?: "";
    response.retry_after = (uint64_t)MIN(MAX(seconds, 0), INT32_MAX) * SECOND;
    return response;
}

struct http_response http_perform(struct http_client *client, const struct http_request *request)
{
    SCOPED(text) struct text url = {0}, type = {0};

    client->curl.easy_reset(client->handle);
    client->request = request;
    client->transferred = client->sent = 0;
    *client->failure = '\0';
    text_clear(&client->answer);
    text_printf(&url, "%s%s", client->base, request->path ?: client->had_last_slash ? "/" : "");
    if (client->query)
        text_printf(&url, "%c%s", strchr(request->path ?: "", '?') ? '&' : '?', client->query);
    /* libcurl leaves out a header that has no value. */
    text_printf(&type, "Content-Type: %s", request->content_type ?: "");
    if (url.failed || type.failed)
        return response_of(client, CURLE_OUT_OF_MEMORY);

    struct curl_slist encoding = {(char *)"Content-Encoding: gzip", client->headers};
    struct curl_slist headers = {type.chars.items, request->is_gzipped ? &encoding : client->headers};
    SET(URL, text_string(&url));
    SET(HTTPHEADER, &headers);
    prepare_connection(client, request);
    prepare_transfer(client, request);

    const CURLcode code = client->curl.easy_perform(client->handle);
    SET(HTTPHEADER, NULL);
    SET(NOPROGRESS, 1L);
    return response_of(client, code);
}

bool http_is_web_page(const struct http_response *response)
{
    return !strncasecmp(response->content_type, "text/html", 9) &&
           memchr(response->body.data, '<', response->body.size);
}

static bool holds_a_piece(const char *response, const char *word, size_t length)
{
    const size_t piece = MIN(length, SECRET_PIECE);

    for (size_t i = 0; piece && i + piece <= length; i++)
        if (memmem(response, strlen(response), word + i, piece))
            return true;
    return false;
}

/* A server may well repeat a header that it objects to, or a part of it. How it would write a password or a
 * query cannot be known. */
static bool may_hold_a_secret(const struct http_client *client, const char *response)
{
    for (const struct curl_slist *header = client->headers; header; header = header->next) {
        const char *word = strchr(header->data, ':') + 1;

        for (size_t length; *(word += strspn(word, " \t")); word += length) {
            length = strcspn(word, " \t");
            if (!has_prefix(word, "Bearer ") && holds_a_piece(response, word, length))
                return true;
        }
    }
    return strcmp(client->base, client->shown) != 0 || client->query;
}

void http_quote(const struct http_client *client, struct bytes said, struct text *message)
{
    const char *start = (const char *)said.data;
    const char *title_end = said.size ? memmem(start, said.size, "</title>", strlen("</title>")) : NULL;
    const size_t size = title_end ? (size_t)(title_end - start) : said.size;
    SCOPED(text) struct text words = {0};
    bool in_tag = false, after_space = true;

    for (size_t i = 0; i < size && start[i] && words.chars.count < MAX_QUOTE_LENGTH; i++) {
        const bool is_space = in_tag || start[i] == '<' || isspace((unsigned char)start[i]);

        if (!is_space)
            text_printf(&words, "%s%c", after_space ? " " : "", start[i]);
        after_space = is_space;
        in_tag = (in_tag || start[i] == '<') && start[i] != '>';
    }
    if (words.chars.count && !may_hold_a_secret(client, text_string(&words)))
        text_printf(message, ":%s", text_string(&words));
}
