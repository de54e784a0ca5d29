/* Tokens and headers. They come from files or the environment, since anyone can read a command line. */
#pragma once

#include "base/error.h"
#include "base/text.h"

struct credential {
    const char *option;   /* that names the file, for messages */
    const char *variable; /* that holds it if there is no file */
    const char *path;     /* or NULL */
};

/* Appends HTTP headers, each after a line feed. No error shows them. */
struct error *credentials_read(const struct credential *header, const struct credential *token,
                               struct text *headers);
