#include "base/percent.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

const char *percent_decode(char *text)
{
    size_t length = strlen(text += strspn(text, " \t\r\n")), kept = 0;

    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    for (size_t i = 0; i < length; i++) {
        char next = text[i];

        if (next == '%') {
            if (!isxdigit((unsigned char)text[i + 1]) || !isxdigit((unsigned char)text[i + 2]))
                return NULL;
            next = (char)strtoul((const char[]){text[i + 1], text[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        if (!next)
            return NULL;
        text[kept++] = next;
    }
    text[kept] = '\0';
    return text;
}
