#include "cli/secrets.h"

#include <errno.h>

#include "base/file.h"

#define LARGEST_SECRET 16384
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define SPACE " \t\r\n"

/* Without the space around it. A file may be a pipe, as with <(vault read ...). */
static struct error *read_secret(const char *path, const char *variable, struct text *secret)
{
    AUTO(stream) FILE *file = path ? fopen(path, "re") : NULL;
    char contents[LARGEST_SECRET + 1] = "";

    if (path && (!file || (!fread(contents, 1, LARGEST_SECRET, file) && ferror(file))))
        return error_errno(errno, "cannot read %s", path);

    const char *start = path ? contents : getenv(variable) ?: "";
    start += strncmp(start, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) != 0 ? 0 : strlen(BYTE_ORDER_MARK);
    start += strspn(start, SPACE);

    size_t length = strlen(start);
    while (length && strchr(SPACE, start[length - 1]))
        length--;
    if (path && (!length || contents[LARGEST_SECRET - 1]))
        return error_new("%s is empty, or longer than %d bytes", path, LARGEST_SECRET);
    text_append_bytes(secret, start, length);
    return NULL;
}

struct error *secrets_read(const char *header_file, const char *token_file, struct text *headers)
{
    SCOPED(text) struct text token = {0};

    TRY(read_secret(header_file, "SYMUPLOAD_HEADER", headers));
    TRY(read_secret(token_file, "SYMUPLOAD_TOKEN", &token));
    if (strpbrk(text_string(&token), SPACE))
        return error_new("the token has a space or a second line in it; a whole header goes in --header-file "
                         "or SYMUPLOAD_HEADER");
    if (token.chars.count)
        text_printf(headers, "\nAuthorization: Bearer %s", text_string(&token));
    TRY_ALLOC(!headers->failed && !token.failed);
    return NULL;
}
