#include "cli/invocation.h"

#include "base/cleanup.h"
#include "base/text.h"

static void append_word(struct text *line, const char *word)
{
    const char *url = strstr(word, "://");
    const size_t length = url ? (size_t)(url - word) : strlen(word);
    const char *quote = !*word || strcspn(word, " \t\n!\"#$&'()*;<>?[\\]`{|}~") < length ? "'" : "";

    text_append(line, quote);
    for (size_t at = 0, plain; at < length; at += plain + 1) {
        plain = MIN(strcspn(word + at, "'"), length - at);
        text_append_escaped_bytes(line, word + at, plain);
        text_append(line, at + plain < length ? "'\\''" : "");
    }
    text_printf(line, "%s%s", url ? "://..." : "", quote);
}

const char *invocation_describe(int argc, char *const *argv, struct arena *arena)
{
    SCOPED(text) struct text line = {0};

    for (int i = 0; i < argc; i++) {
        text_append(&line, i ? " " : "");
        append_word(&line, argv[i]);
    }
    return line.failed ? NULL : arena_string(arena, text_string(&line));
}
