/* libcurl, loaded on demand: it brings some thirty libraries with it, which few runs need. */
#pragma once

#include <curl/curl.h>

#include "base/error.h"

/* clang-format off */
#define LIBCURL_FUNCTIONS(X) \
    X(easy_init) X(easy_cleanup) X(easy_reset) X(easy_setopt) X(easy_perform) X(easy_getinfo) X(easy_strerror) \
    X(slist_append) X(slist_free_all) X(free) X(url) X(url_cleanup) X(url_get) X(url_set) X(url_strerror)
/* clang-format on */

/* The options' values are not checked by the compiler, so each must have the very type that libcurl reads. */
struct libcurl {
#define MEMBER(name) __typeof__(curl_##name) *(name);
    LIBCURL_FUNCTIONS(MEMBER)
#undef MEMBER
};

/* It is never unloaded. */
struct error *libcurl_load(struct libcurl *curl);
