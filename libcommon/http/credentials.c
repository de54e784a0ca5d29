#include "http/credentials.h"

#include <errno.h>

#include "base/file.h"

#define LARGEST_SECRET 16384
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define SPACE " \t\r\n"

/* Appends the secret, trimmed. A file may be a pipe, as with <(vault read ...). Its path is not shown, since
 * `--token SECRET` is short for `--token-file SECRET`. */
static struct error *read_secret(const struct credential *source, struct text *secret)
{
    const char *option = source->option, *path = source->path;
    AUTO(stream) FILE *file = path ? fopen(path, "re") : NULL;
    char contents[LARGEST_SECRET + 1] = "";
    const size_t size = file ? fread(contents, 1, LARGEST_SECRET, file) : 0;

    if (path && (!file || ferror(file)))
        return error_advise(error_errno(errno, "cannot read the file for %s", option),
                            "name a file that holds the secret");
    if (strlen(contents) < size)
        return error_new("the file for %s has NUL bytes, as UTF-16 does; save it as UTF-8", option);

    const char *start = path ? contents : getenv(source->variable) ?: "";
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

static bool are_headers(const char *lines)
{
    for (; *(lines += strspn(lines, "\r\n")); lines += strcspn(lines, "\r\n"))
        if (*lines == ':' || lines[strcspn(lines, ": \r\n")] != ':')
            return false;
    return true;
}

struct error *credentials_read(const struct credential *header, const struct credential *token,
                               struct text *headers)
{
    SCOPED(text) struct text lines = {0}, word = {0};

    TRY(read_secret(header, &lines));
    TRY(read_secret(token, &word));
    if (strpbrk(text_string(&word), SPACE))
        return error_new("the token has a space or a second line in it; a whole header goes in %s or %s",
                         header->option, header->variable);
    if (!are_headers(text_string(&lines)))
        return error_new("a header is not of the form \"Name: value\"; a bare token goes in %s or %s",
                         token->option, token->variable);
    text_printf(headers, "\n%s", text_string(&lines));
    if (word.chars.count)
        text_printf(headers, "\nAuthorization: Bearer %s", text_string(&word));
    TRY_ALLOC(!headers->failed && !lines.failed && !word.failed);
    return NULL;
}
