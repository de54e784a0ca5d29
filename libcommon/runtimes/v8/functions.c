/* From a SharedFunctionInfo to the names of the function and of its script. */
#include "base/file.h"
#include "runtimes/v8/v8.h"

enum {
    MAX_CHARACTERS = 256,   /* of a name, or of the end of a path */
    MAX_INLINE_LOCALS = 75, /* a ScopeInfo with so many has one table in place of their names */
    DEBUG_INFO_SCRIPT = 24,
    OLD_SOURCE_URL = 104, /* in a Script that has no positions of lazy functions; else two words past those */
    KIND_MASK = 31,       /* in a SharedFunctionInfo's flags */
    MEMBERS_INITIALIZER = 24,
    STATIC_INITIALIZER,
};

/* Appends nothing for what is no string. False if it is one, and cannot be read. */
static bool append_string(const struct v8_heap *heap, uint64_t string, bool keeps_end, struct text *text)
{
    const int64_t length = v8_string_length(heap, string);
    const uint32_t count = (uint32_t)MIN(MAX(length, 0), MAX_CHARACTERS);
    uint16_t characters[MAX_CHARACTERS];

    if (length < 0)
        return !(string & 1) || v8_type(heap, string) != V8_NO_TYPE;
    if (!v8_string_read(heap, string, keeps_end ? (uint32_t)length - count : 0, count, characters))
        return false;
    text_append_utf16(text, characters, count);
    return true;
}

/* A ScopeInfo has its locals' names, a word about each, and then the function's name. Two words on is the one
 * that the parser inferred, as from `exports.add = function () {}`. */
static bool append_name(const struct v8_heap *heap, uint64_t shared, struct text *name)
{
    const uint64_t scope = v8_field(heap, shared, v8_constant(heap, V8_SHARED_NAME));
    const uint64_t kind = v8_field(heap, shared, v8_constant(heap, V8_SHARED_FLAGS)) & KIND_MASK;

    /* These may bear the name of their class. */
    if (kind == MEMBERS_INITIALIZER || kind == STATIC_INITIALIZER) {
        text_append(name,
                    kind == STATIC_INITIALIZER ? "<static_initializer>" : "<instance_members_initializer>");
        return true;
    }
    if (!v8_is(heap, scope, V8_SCOPE_TYPE))
        return v8_string_length(heap, scope) >= 0 && append_string(heap, scope, false, name);

    const uint64_t locals =
        (uint32_t)v8_integer(v8_field(heap, scope, (1 + v8_constant(heap, V8_SCOPE_LOCAL_COUNT)) * V8_WORD));
    uint64_t slot =
        (1 + v8_constant(heap, V8_SCOPE_FIRST_LOCAL) + (locals < MAX_INLINE_LOCALS ? locals : 1) + locals) *
        V8_WORD;

    return append_string(heap, v8_field(heap, scope, slot), false, name) &&
           (name->chars.count || append_string(heap, v8_field(heap, scope, slot + 2 * V8_WORD), false, name));
}

static struct v8_shared identify(const struct v8_heap *heap, uint64_t pointer)
{
    const struct v8_offsets offsets = v8_offsets_of(heap->build);
    struct v8_shared shared = {.pointer = pointer};

    if (!v8_is(heap, pointer, V8_SHARED_TYPE))
        return (struct v8_shared){0};
    shared.script = v8_field(heap, pointer, offsets.script);
    v8_copy(heap, pointer, offsets.literal_id, &shared.literal_id, sizeof(shared.literal_id));
    v8_copy(heap, shared.script, offsets.script_id, &shared.script_id, sizeof(shared.script_id));
    return shared;
}

uint64_t v8_script_of(const struct v8_heap *heap, const struct v8_shared *shared)
{
    const uint64_t script = v8_is(heap, shared->script, V8_DEBUG_INFO_TYPE)
                                ? v8_field(heap, shared->script, DEBUG_INFO_SCRIPT)
                                : shared->script;
    const struct v8_shared now = identify(heap, shared->pointer);

    return !memcmp(&now, shared, sizeof(now)) &&
                   (v8_is_builtin(shared) || v8_is(heap, script, V8_SCRIPT_TYPE))
               ? script
               : 0;
}

/* Appends the name, a NUL, and the script's name. */
static bool read_names(const struct v8_heap *heap, const struct v8_shared *shared, struct text *names)
{
    const uint64_t script = v8_script_of(heap, shared);

    if (!script || !append_name(heap, shared->pointer, names))
        return false;
    text_append_bytes(names, "", 1);
    /* One with a script is the entry to a function of WebAssembly, and has a number for a name. */
    if (v8_is_builtin(shared))
        return !v8_is(heap, script, V8_SCRIPT_TYPE);

    /* Code for eval() names itself in a comment, `//# sourceURL=`. */
    const uint32_t lazy = v8_constant(heap, V8_SCRIPT_LAZY_POSITIONS);
    const uint64_t url = v8_field(heap, script, lazy ? lazy + 2 * V8_WORD : OLD_SOURCE_URL);
    return append_string(
        heap,
        v8_string_length(heap, url) > 0 ? url : v8_field(heap, script, v8_constant(heap, V8_SCRIPT_NAME)),
        true, names);
}

struct v8_function *v8_find_function(struct v8_process *process, const struct v8_shared *shared)
{
    if (!shared)
        return NULL;

    struct v8_cache *cache = process->cache;
    const uint64_t key = v8_key(process, hash_bytes(shared, sizeof(*shared)), 0);
    struct v8_function *known = map_get(&cache->functions, key), function = {.shared = *shared};
    SCOPED(text) struct text names = {0};
    SCOPED(text) struct text again = {0};

    /* A string may be moved while it is read, and its place reused, but not twice in the same way. */
    if (known || !read_names(&process->heap, shared, &names) || !read_names(&process->heap, shared, &again) ||
        names.failed || names.chars.count != again.chars.count ||
        memcmp(names.chars.items, again.chars.items, names.chars.count) != 0)
        return known;

    const char *name = arena_copy(&cache->arena, names.chars.items, names.chars.count);
    if (!name)
        return NULL;
    cache->size += names.chars.count;
    function.name = *name ? name : "(anonymous)";
    function.file = name[strlen(name) + 1] ? name + strlen(name) + 1 : NULL;
    return v8_cache_put(cache, &cache->functions, key, &function, sizeof(function));
}

const struct v8_shared *v8_shared_of_closure(const struct v8_process *process, uint64_t closure)
{
    const struct v8_closure *closures = (const void *)process->closures.data;

    for (size_t i = 0; i < process->closures.size / sizeof(*closures); i++)
        if (closures[i].function == closure)
            return &closures[i].shared;
    return NULL;
}

struct v8_function *v8_function_at(struct v8_process *process, uint64_t shared)
{
    const struct v8_shared now = identify(&process->heap, shared & ~UINT64_C(2)); /* if it was weak */

    return now.pointer ? v8_find_function(process, &now) : NULL;
}

static enum code_origin origin_of(const char *path)
{
    if (!path || has_prefix(path, "node:"))
        return FROM_SYSTEM;
    return strstr(path, "/node_modules/") ? FROM_PACKAGE : FROM_APPLICATION;
}

const struct named_frame *v8_name_places(struct v8_process *process, const struct v8_place *places,
                                         size_t count)
{
    const size_t first = process->context->wants_inlines ? 0 : count - 1;
    struct symbol symbols[V8_MAX_INLINE_DEPTH];
    const struct named_frame *named;

    for (size_t i = first; i < count; i++) {
        const char *file = places[i].function->file;
        const uint32_t line = file && process->context->wants_lines ? v8_line(process, places[i]) : 0;

        symbols[i] = (struct symbol){places[i].function->name, line ? file : NULL, line,
                                     file ? path_base_name(file) : NULL, origin_of(file)};
    }

    const struct named_frame frame = {.runtime = RUNTIME_V8,
                                      .physical = symbols[count - 1],
                                      .inlined = symbols + first,
                                      .inlined_count = count - 1 - first};
    AUTO(error) struct error *error = frame_names_add(process->names, &frame, &named);
    return error ? NULL : named;
}

const struct named_frame *v8_name_function(struct v8_process *process, struct v8_function *function)
{
    if (function && !function->frame)
        function->frame = v8_name_places(process, &(struct v8_place){function, V8_NO_POSITION}, 1);
    return function ? function->frame : NULL;
}

const struct named_frame *v8_name_other(struct v8_process *process, const char *name)
{
    return v8_name_function(process, &(struct v8_function){.name = name});
}
