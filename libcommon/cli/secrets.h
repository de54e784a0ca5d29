/* Credentials for a server. They come from files and the environment,
 * since anyone can read a command line. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Appends HTTP headers, one a line. Where a file is NULL, SYMUPLOAD_HEADER or SYMUPLOAD_TOKEN takes its
 * place. No error shows them. */
struct error *secrets_read(const char *header_file, const char *token_file, struct text *headers);
