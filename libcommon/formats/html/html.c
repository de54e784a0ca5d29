/*
 * One page that needs nothing else: page.html, with the style, the script and the profile in its blanks.
 * The profile is gzipped and in base64, so no name in it can be taken for markup. The page's policy lets only
 * that style and that script run, by their hashes, and forbids any fetch.
 */
#include <sha2.h>

#include "base/file.h"
#include "base/gzip.h"
#include "formats/html/profile_json.h"

/* Defines a string with the contents of some files of this directory. The Makefile has the dependency. */
#define EMBED(name, files)                                \
    __asm__(".pushsection .rodata\n" #name ":\n"          \
            ".irp file, " files "\n"                      \
            ".incbin \"libcommon/formats/html/\\file\"\n" \
            ".endr\n"                                     \
            ".byte 0\n"                                   \
            ".popsection");                               \
    extern const char name[] __attribute__((visibility("hidden"))) /* NOLINT(bugprone-macro-parentheses) */

EMBED(page_markup, "page.html");
EMBED(page_style, "page.css");
EMBED(page_script,
      "waits.js, profile.js, view.js, subset.js, tree.js, numbers.js, cached.js, dom.js, palette.js, "
      "flame.js, timeline.js, lanes.js, tables.js, labels.js, about.js, page.js");

static void append_hash(struct text *text, const char *source)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA2_CTX context;

    SHA256Init(&context);
    SHA256Update(&context, (const uint8_t *)source, strlen(source));
    SHA256Final(digest, &context);
    text_append_base64(text, (struct bytes){digest, sizeof(digest)});
}

static struct error *append_profile(struct text *text, const struct report *report)
{
    SCOPED(text) struct text json = {0};
    SCOPED(text) struct text packed = {0};

    TRY(profile_json_append(report, &json));
    TRY(gzip_pack(text_bytes(&json), &packed));
    text_append_base64(text, text_bytes(&packed));
    return NULL;
}

static struct error *write_html(const struct report *report, FILE *stream)
{
    SCOPED(text) struct text page = {0};
    const char *rest = page_markup;

    for (const char *blank; (blank = strstr(rest, "{{")); rest = strstr(blank, "}}") + 2) {
        const char *source = has_prefix(blank, "{{style") ? page_style : page_script;

        text_append_bytes(&page, rest, (size_t)(blank - rest));
        if (has_prefix(blank, "{{profile}}"))
            TRY(append_profile(&page, report));
        else if (has_prefix(blank, "{{style hash}}") || has_prefix(blank, "{{script hash}}"))
            append_hash(&page, source);
        else
            text_append(&page, source);
    }
    text_append(&page, rest);
    TRY_ALLOC(!page.failed);
    fputs(text_string(&page), stream);
    return NULL;
}

const struct format html_format = {
    .name = "html",
    .extensions = {".html"},
    .has_all_labels = true,
    .has_timeline = true,
    .ending_yields = true,
    .compares = true,
    .is_whole_file = true,
    .write = write_html,
};
