#include "store/store.h"

#include "base/json_text.h"
#include "elf/code_segments.h"

static const char *const rank_names[] = {
    [RANK_NONE] = "none",
    [RANK_DYNAMIC_SYMBOL_TABLE] = "dynamic_symbol_table",
    [RANK_SYMBOL_TABLE] = "symbol_table",
    [RANK_GOPCLNTAB] = "gopclntab",
    [RANK_DEBUG_INFO] = "debug_info",
};

const char *rank_name(enum symbol_rank rank)
{
    return rank_names[rank];
}

static const char *architecture_of(const struct object *program)
{
    switch (program->header.e_machine) {
    case EM_X86_64:
        return "x86_64";
    case EM_AARCH64:
        return "aarch64";
    case EM_386:
        return "i386";
    case EM_ARM:
        return "arm";
    default:
        return "other";
    }
}

static void add(struct text *metadata, const char *key, const char *value)
{
    json_key(metadata, key);
    json_string(metadata, *value ? value : NULL);
}

void entry_describe(const struct object *program, const char *name, struct entry_state state,
                    struct text *metadata)
{
    struct identity identity = object_identity(program);
    /* A debug file's hash would be mistaken for its program's. */
    const bool has_hash =
        identity.has_hash || (object_has_code(program) && object_content_hash(program, identity.hash));
    const struct build_id hash =
        build_id_from_bytes((struct bytes){identity.hash, has_hash ? sizeof(identity.hash) : 0});

    text_append(metadata, "{");
    json_number(metadata, "format", ENTRY_FORMAT);
    add(metadata, "gnu_build_id", build_id_format(&identity.gnu).hex);
    add(metadata, "go_build_id", identity.go);
    add(metadata, "file_hash", build_id_format(&hash).hex);
    add(metadata, "architecture", architecture_of(program));
    add(metadata, "file_name", name);
    add(metadata, "symbol_source", rank_name(state.rank));
    if (state.split_units)
        json_number(metadata, "split_units", state.split_units);
    json_key(metadata, "has_executable");
    text_append(metadata, state.has_program ? "true}\n" : "false}\n");
}

/* A quoted key and a colon can only be that member: the object is flat, and strings escape their quotes. */
static const char *value_of(const char *metadata, const char *quoted_key)
{
    static const char space[] = " \t\r\n";

    for (const char *at = metadata; (at = strstr(at, quoted_key));) {
        at += strlen(quoted_key);
        at += strspn(at, space);
        if (*at == ':')
            return at + 1 + strspn(at + 1, space);
    }
    return "";
}

struct error *entry_parse(const char *metadata, struct entry_state *state)
{
    const unsigned long format = strtoul(value_of(metadata, "\"format\""), NULL, 10);
    const char *source = value_of(metadata, "\"symbol_source\"");
    const bool has_program = has_prefix(value_of(metadata, "\"has_executable\""), "true");
    const uint64_t split_units = strtoull(value_of(metadata, "\"split_units\""), NULL, 10);

    *state = (struct entry_state){0};
    if (format > ENTRY_FORMAT)
        return error_new(
            "the store's entry for it has format %lu, and this release knows %d; upgrade wholestack", format,
            ENTRY_FORMAT);
    for (enum symbol_rank rank = RANK_NONE; format && *source == '"' && rank <= RANK_DEBUG_INFO; rank++) {
        const size_t length = strlen(rank_names[rank]);

        if (has_prefix(source + 1, rank_names[rank]) && source[length + 1] == '"')
            *state = (struct entry_state){
                .exists = true, .rank = rank, .split_units = split_units, .has_program = has_program};
    }
    return NULL;
}
