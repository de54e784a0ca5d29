/*
 * Requests for the files of a store's entries, with time limits and retries. No error shows a header, a
 * password or a query. Redirects are not followed, since they would carry those to wherever they lead.
 */
#pragma once

#include "store/store.h"

struct http_client;

/* `options` must outlive the client. */
struct error *http_client_new(const struct http_options *options, struct http_client **result);
void http_client_free(struct http_client *client);
DEFINE_AUTO(http_client)

/* Fetches a file into `fd`; or, if that is -1, its start into `text`. */
struct error *http_get(struct http_client *client, const char *id, const char *name, int fd,
                       struct text *text, bool *was_found);

/* Sends what is in `fd`; or, if that is -1, `text`. */
struct error *http_put(struct http_client *client, const char *id, const char *name, int fd,
                       const char *text);
