/*
 * The lines that matter look like these:
 *
 *     ID: 316
 *         field:char prev_comm[16];        offset:8;   size:16;  signed:0;
 *         field:__data_loc char[] name;    offset:24;  size:4;   signed:0;
 */
#include "probe/sites/tracepoint.h"

#include <ctype.h>

static bool skip_prefix(char **text, const char *prefix)
{
    const bool found = !strncmp(*text, prefix, strlen(prefix));

    *text += found ? strlen(prefix) : 0;
    return found;
}

static bool number_after(const char *line, const char *key, uint32_t *number)
{
    const char *at = strstr(line, key);
    char *end;

    if (!at)
        return false;
    at += strlen(key);

    const unsigned long value = strtoul(at, &end, 10);
    *number = (uint32_t)value;
    return end != at && value <= UINT32_MAX;
}

static void trim_end(char *text)
{
    for (size_t length = strlen(text); length && text[length - 1] == ' ';)
        text[--length] = '\0';
}

/* Some kernels leave a bound as the source spells it, such as TASK_COMM_LEN. Then it counts as bytes. */
static uint32_t array_length(const char *bound, uint32_t size)
{
    char *end;
    const unsigned long length = strtoul(bound, &end, 10);

    return !strcmp(end, "]") && length && length <= size ? (uint32_t)length : size;
}

/* Takes `declaration` apart in place. */
static struct error *parse_declaration(char *declaration, struct tracepoint_field *field, struct arena *arena)
{
    char *bound = strchr(declaration, '[');

    field->is_data_loc = skip_prefix(&declaration, "__data_loc ");
    if (bound && declaration[strlen(declaration) - 1] == ']') {
        field->array_length = array_length(bound + 1, field->size);
        *bound = '\0';
    }
    trim_end(declaration);

    char *name = declaration + strlen(declaration);
    while (name > declaration && (isalnum((unsigned char)name[-1]) || name[-1] == '_'))
        name--;
    TRY_ALLOC(field->name = arena_string(arena, name));
    *name = '\0';
    declaration[strcspn(declaration, "[")] = '\0';
    trim_end(declaration);
    field->type = declaration;
    return NULL;
}

static struct error *parse_field(char *line, struct tracepoint *tracepoint)
{
    struct tracepoint_field field = {0};
    char *numbers = strchr(line, ';');
    uint32_t is_signed;

    if (!numbers || !number_after(numbers, "offset:", &field.offset) ||
        !number_after(numbers, "size:", &field.size) || !number_after(numbers, "signed:", &is_signed))
        return error_new("a field in the tracepoint's format lacks its offset, size or sign");
    field.is_signed = is_signed;
    *numbers = '\0';
    TRY(parse_declaration(line, &field, &tracepoint->arena));
    if (*field.name && strncmp(field.name, "common_", strlen("common_")) != 0)
        TRY_ALLOC(VECTOR_PUSH(&tracepoint->fields, field));
    return NULL;
}

struct error *tracepoint_parse(const char *format, struct tracepoint *tracepoint)
{
    char *rest = arena_string(&tracepoint->arena, format);
    bool has_id = false;

    TRY_ALLOC(rest);
    for (char *line; (line = strsep(&rest, "\n")) && !skip_prefix(&line, "print fmt:");) {
        line += strspn(line, " \t");
        if (skip_prefix(&line, "field:"))
            TRY(parse_field(line, tracepoint));
        else if (!has_id)
            has_id = number_after(line, "ID:", &tracepoint->id);
    }
    return has_id ? NULL : error_new("the tracepoint's format has no ID");
}

void tracepoint_deinit(struct tracepoint *tracepoint)
{
    free(tracepoint->fields.items);
    arena_deinit(&tracepoint->arena);
    *tracepoint = (struct tracepoint){0};
}
