#include "formats/text_lines.h"

#include <ctype.h>
#include <errno.h>

#include "base/memory.h"

struct bytes text_take_line(struct bytes *text)
{
    size_t length = 1;

    while (length < text->size && text->data[length - 1] != '\n' &&
           !(text->data[length - 1] == '\r' && !isspace(text->data[length])) &&
           !(text->data[length] == (uint8_t)*BYTE_ORDER_MARK && isdigit(text->data[length - 1]) &&
             bytes_start_with(bytes_after(*text, length), BYTE_ORDER_MARK)))
        length++;

    const struct bytes line = {text->data, length};
    *text = bytes_after(*text, length);
    return line;
}

bool text_line_is_message(struct bytes line)
{
    static const char *const starts[] = {
        "profile: ",   "offcputime: ",  "offwaketime: ", "stackcount: ", "stackbuildid: ",
        "trace: ",     "walltime: ",    "runqslower: ",  "symbolize: ",  "stackview: ",
        "symupload: ", "funclatency: ", "funcslower: ",  "memleak: ",    "libbpf: "};

    if (bytes_start_with(line, BYTE_ORDER_MARK))
        line = bytes_after(line, strlen(BYTE_ORDER_MARK));

    /* A thread may have such a name too. But in a message, a space follows each semicolon. */
    const uint8_t *semicolon = memchr(line.data, ';', line.size);
    for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
        if (bytes_start_with(line, starts[i]))
            return !semicolon || bytes_start_with(bytes_after(line, (size_t)(semicolon - line.data)), "; ");
    return false;
}

/* Appends up to a newline. Unlike getline(), it gives up on a line that does not fit. */
static struct error *read_line(FILE *file, struct text *line)
{
    char block[4096];
    int byte = 0;

    while (byte != '\n' && byte != EOF) {
        size_t size = 0;

        while (size < sizeof(block) && byte != '\n' && (byte = getc_unlocked(file)) != EOF)
            block[size++] = (char)byte;
        TRY(memory_check_growth(line->chars.count, line->chars.count + size));
        text_append_bytes(line, block, size);
        TRY_ALLOC(!line->failed);
    }
    return ferror(file) ? error_errno(errno, "cannot read it") : NULL;
}

struct error *text_lines_next(struct text_lines *lines, struct bytes *line)
{
    do {
        if (lines->position == lines->text->chars.count) {
            text_clear(lines->text);
            lines->position = 0;
        }
        if (!lines->position)
            TRY(read_line(lines->file, lines->text));

        struct bytes rest = bytes_after(text_bytes(lines->text), lines->position);
        *line = rest.size ? text_take_line(&rest) : rest;
        lines->position += line->size;
        lines->number++;
    } while (text_line_is_message(*line));
    return NULL;
}

void text_lines_reject(struct text_lines *lines, size_t number, const char *problem)
{
    if (lines->rejected++ < MAX_COMPLAINTS) {
        lines->complaints[lines->rejected - 1].number = number;
        lines->complaints[lines->rejected - 1].problem = problem;
    }
}

struct error *text_lines_finish(const struct text_lines *lines, size_t accepted, struct recording *recording)
{
    const bool is_other_kind = lines->rejected > 1 && lines->rejected / 4 >= accepted;

    recording->has_false_stacks |= is_other_kind && accepted;
    if (is_other_kind)
        return error_new("it is not folded text, our JSON or pprof: %zu lines were left out, as line %zu was "
                         "because %s; record with -f, or with -o FILE.json",
                         lines->rejected, lines->complaints->number, lines->complaints->problem);
    for (size_t i = 0; i < MIN(lines->rejected, MAX_COMPLAINTS); i++)
        recording->on_error(recording->context,
                            error_new("line %zu was left out: %s", lines->complaints[i].number,
                                      lines->complaints[i].problem));
    return lines->rejected > MAX_COMPLAINTS
               ? error_new("%zu more lines were left out", lines->rejected - MAX_COMPLAINTS)
               : NULL;
}
