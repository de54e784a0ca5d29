#include "cli/secrets.h"

#include <errno.h>

#include "base/file.h"

#define LARGEST_SECRET 16384
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define SPACE " \t\r\n"

/* Without the space around it. A file may be a pipe, as with <(vault read ...). Its path is not shown, since
 * `--token SECRET` is short for `--token-file SECRET`. */
static struct error *read_secret(const char *option, const char *path, const char *variable,
                                 struct text *secret)
{
    AUTO(stream) FILE *file = path ? fopen(path, "re") : NULL;
    char contents[LARGEST_SECRET + 1] = "";

    if (path && (!file || (!fread(contents, 1, LARGEST_SECRET, file) && ferror(file))))
        return error_advise(error_errno(errno, "cannot read the file for %s", option),
                            "name a file that holds the secret");

    const char *start = path ? contents : getenv(variable) ?: "";
    start += strncmp(start, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) != 0 ? 0 : strlen(BYTE_ORDER_MARK);
    start += strspn(start, SPACE);

    size_t length = strlen(start);
    while (length && strchr(SPACE, start[length - 1]))
        length--;
    if (path && (!length || contents[LARGEST_SECRET - 1]))
        return error_new("the file for %s is empty, or longer than %d bytes", option, LARGEST_SECRET);
    text_append_bytes(secret, start, length);
    return NULL;
}

struct error *secrets_read(const char *header_file, const char *token_file, struct text *headers)
{
    SCOPED(text) struct text token = {0};

    TRY(read_secret("--header-file", header_file, "SYMUPLOAD_HEADER", headers));
    TRY(read_secret("--token-file", token_file, "SYMUPLOAD_TOKEN", &token));
    if (strpbrk(text_string(&token), SPACE))
        return error_new("the token has a space or a second line in it; a whole header goes in --header-file "
                         "or SYMUPLOAD_HEADER");
    if (token.chars.count)
        text_printf(headers, "\nAuthorization: Bearer %s", text_string(&token));
    TRY_ALLOC(!headers->failed && !token.failed);
    return NULL;
}
