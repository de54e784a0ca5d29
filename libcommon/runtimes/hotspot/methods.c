/* Names frames: from a Method to its class, name and line, and from compiled code to the methods inlined
 * there. */
#include "base/hash.h"
#include "runtimes/hotspot/jvm.h"

enum {
    MAX_LINE_TABLE_SIZE = 8192,
    MAX_INLINE_DEPTH = 64,
    MAX_CONST_METHOD_SIZE = 128,
    HAS_LINE_TABLE = 1, /* among a ConstMethod's flags */
};

#define NO_BYTECODE UINT32_MAX

/* An agent that redefines a class frees its methods, though nothing is unloaded. */
#define METHOD_LIFE (100 * MILLISECOND)

/* The VM has "a/b/Hidden+0x1a" for what Java calls "a.b.Hidden/0x1a". */
static void make_external(char *class)
{
    char *suffix = strrchr(class, '+');

    for (char *slash = class; (slash = strchr(slash, '/'));)
        *slash = '.';
    if (suffix && has_prefix(suffix, "+0x"))
        *suffix = '/';
}

/* The VM's UTF-8 has a character beyond U+FFFF as two surrogates, of three bytes each. */
static void join_surrogates(char *name)
{
    SCOPED(text) struct text character = {0};

    for (uint8_t *at = (uint8_t *)name; (at = (uint8_t *)strchr((char *)at, 0xed)); at++) {
        if (strnlen((char *)at, 6) < 6 || at[1] >> 4 != 0xa || at[3] != 0xed || at[4] >> 4 != 0xb)
            continue;
        text_clear(&character);
        text_append_code_point(&character, 0x10000 + ((at[1] & 15U) << 16 | (at[2] & 63U) << 10 |
                                                      (at[4] & 15U) << 6 | (at[5] & 63U)));
        memcpy(at, text_string(&character), character.chars.count);
        memmove(at + 4, at + 6, strlen((char *)at + 6) + 1);
    }
}

/* Appends the name, the descriptor and the file, with a NUL between them. */
static bool read_strings(struct jvm *jvm, struct bytes fixed, uint64_t holder, struct text *strings)
{
    struct vm_structs *vm = &jvm->vm;
    const uint64_t pool = vm_field_in(vm, fixed, CONST_POOL);

    if (!vm_symbol(vm, vm_field(vm, holder, KLASS_NAME), strings))
        return false;
    text_append(strings, ".");
    if (!vm_pool_symbol(vm, pool, vm_field_in(vm, fixed, CONST_NAME_INDEX), strings))
        return false;
    if (!strings->failed) {
        make_external(strings->chars.items);
        join_surrogates(strings->chars.items);
        strings->chars.count = strlen(strings->chars.items);
    }
    text_append_bytes(strings, "", 1);
    vm_pool_symbol(vm, pool, vm_field_in(vm, fixed, CONST_SIGNATURE_INDEX), strings);
    text_append_bytes(strings, "", 1);
    if (jvm->context->wants_lines)
        vm_pool_symbol(vm, pool,
                       vm_has(vm, POOL_FILE_INDEX) ? vm_field(vm, pool, POOL_FILE_INDEX)
                                                   : vm_field(vm, holder, KLASS_FILE_INDEX),
                       strings);
    return vm->reads_left;
}

/* `old` is what was at that address before, if anything. */
static struct method *read_method(struct jvm *jvm, uint64_t address, const struct method *old)
{
    struct vm_structs *vm = &jvm->vm;
    const uint64_t now = clock_now(), constant = vm_field(vm, address, METHOD_CONST);
    const struct bytes fixed = vm_copy(vm, constant, (uint8_t[MAX_CONST_METHOD_SIZE]){0},
                                       MIN(MAX_CONST_METHOD_SIZE, vm_offset(vm, SIZEOF_CONST_METHOD)));
    const uint64_t holder = vm_field(vm, vm_field_in(vm, fixed, CONST_POOL), POOL_HOLDER);
    const uint64_t identity = hash_word(hash_word(hash_bytes(fixed.data, fixed.size) ^ constant) ^ holder);
    SCOPED(text) struct text strings = {0};

    /* The strings take most of the reads. */
    if (old && old->epoch == jvm->epoch && !old->may_yet_go && old->identity == identity)
        text_append_bytes(&strings, old->name, (size_t)(strchr(old->file, '\0') - old->name));
    else if (!read_strings(jvm, fixed, holder, &strings))
        return NULL;

    const size_t size = strings.chars.count + 1;
    struct method *method = strings.failed ? NULL : malloc(sizeof(*method) + size);

    jvm->is_out_of_memory |= !method;
    if (!method)
        return NULL;
    *method = (struct method){
        .identity = identity,
        .bytecodes = constant + vm_offset(vm, SIZEOF_CONST_METHOD),
        .bytecode_size = vm_field_in(vm, fixed, CONST_CODE_SIZE),
        .valid_from = jvm->epoch_start,
        /* An unloading is counted before it is done, so one that last ran before may yet go. */
        .valid_until = jvm->time >= jvm->epoch_start ? now + METHOD_LIFE : jvm->epoch_start,
        .checked_at = now,
        .epoch = jvm->epoch,
        .may_yet_go = jvm->time < jvm->epoch_start,
        .size = sizeof(*method) + size + MAP_ENTRY_SIZE};
    memcpy(method->name, text_string(&strings), size);
    method->descriptor = strchr(method->name, '\0') + 1;
    method->file = strchr(method->descriptor, '\0') + 1;
    method->has_lines = *method->file && vm_field_in(vm, fixed, CONST_FLAGS) & HAS_LINE_TABLE;
    return method;
}

/* Returns the Method that is at `address` now, or NULL. Valid until the next call. */
static const struct method *current_method(struct jvm *jvm, uint64_t address)
{
    const struct method *known = map_get(&jvm->methods, address);

    if (known && known->epoch == jvm->epoch && jvm->time <= known->valid_until)
        return known;
    jvm->has_read_more = true;

    AUTO_FREE struct method *old = map_remove(&jvm->methods, address);
    AUTO_FREE struct method *method =
        jvm->cache_size <= 2 * MAX_CACHE_SIZE ? read_method(jvm, address, old) : NULL;
    if (!method || !jvm_note_allocation(jvm, map_put(&jvm->methods, address, method), method->size))
        return NULL;
    /* It takes two unloadings for another to have been there in between. */
    if (old && method->epoch - old->epoch + old->may_yet_go <= 1 && method->bytecodes == old->bytecodes &&
        !strcmp(method->name, old->name)) {
        method->valid_from = old->valid_from;
        jvm->cache_size -= MIN(old->size, jvm->cache_size);
    }
    return TAKE(method);
}

const struct method *jvm_find_method(struct jvm *jvm, uint64_t address)
{
    const struct method *method = current_method(jvm, address);

    return method && jvm->time >= method->valid_from ? method : NULL;
}

static uint32_t signed_number(const struct vm_structs *vm, struct reader *stream)
{
    const uint32_t zigzag = vm_compressed_number(vm, stream);

    return zigzag >> 1 ^ -(zigzag & 1);
}

/* The table follows the bytecodes. Each entry is a change of index and of line: in one byte, or after 0xff in
 * two numbers. */
static uint32_t find_line(struct vm_structs *vm, const struct method *method, uint32_t wanted)
{
    uint8_t table[MAX_LINE_TABLE_SIZE];
    struct reader stream = reader_at(vm_copy(vm, method->bytecodes + method->bytecode_size, table,
                                             MIN(sizeof(table), 16 + 4 * method->bytecode_size)),
                                     0);
    uint32_t index = 0, line = 0, best_index = 0, best_line = 0;

    for (uint8_t byte; (byte = reader_u8(&stream));) {
        index += byte == 0xff ? signed_number(vm, &stream) : byte >> 3U;
        line += byte == 0xff ? signed_number(vm, &stream) : byte & 7U;
        if (index == wanted && !stream.failed)
            return line;
        if (index < wanted && index >= best_index) {
            best_index = index;
            best_line = line;
        }
    }
    return stream.failed ? 0 : best_line;
}

static const struct named_frame *keep(struct jvm *jvm, const struct named_frame *frame)
{
    const struct named_frame *named;
    AUTO(error) struct error *error = frame_names_add(jvm->names, frame, &named);

    return jvm_note_allocation(jvm, !error, 0) ? named : NULL;
}

/* A method at a bytecode index. */
struct scope {
    uint64_t method;
    uint32_t index;
};

/* `scopes` go from the outermost in. `code` tells one compilation from another, for a perf map's sake. That
 * takes a name for each, so it ends while there are still plenty. */
static const struct named_frame *name_scopes(struct jvm *jvm, const struct scope *scopes, size_t count,
                                             uint64_t code)
{
    SCOPED(arena) struct arena strings = {0};
    struct symbol symbols[MAX_INLINE_DEPTH];
    const char *signature = NULL;

    count = jvm->context->wants_inlines ? count : 1;
    code = jvm->names->frames.count < MAX_FRAME_NAMES / 2 ? code : 0;
    for (size_t i = 0; i < count; i++) {
        const struct method *method = current_method(jvm, scopes[i].method);
        if (!method)
            return NULL;

        const uint32_t line = method->has_lines && scopes[i].index < method->bytecode_size
                                  ? find_line(&jvm->vm, method, scopes[i].index)
                                  : 0;
        symbols[count - 1 - i] =
            (struct symbol){.name = count > 1 ? arena_string(&strings, method->name) : method->name,
                            .file = line ? arena_string(&strings, method->file) : NULL,
                            .line = line};
        signature = code && !i ? arena_string(&strings, method->descriptor) : signature;
        if (!jvm_note_allocation(jvm, symbols[count - 1 - i].name, 0))
            return NULL;
    }

    const struct named_frame frame = {.frame.offset = code,
                                      .runtime = RUNTIME_HOTSPOT,
                                      .signature = signature,
                                      .physical = symbols[count - 1],
                                      .inlined = symbols,
                                      .inlined_count = count - 1};
    return keep(jvm, &frame);
}

const struct named_frame *jvm_name_interpreted(struct jvm *jvm, uint64_t method, uint64_t bytecode)
{
    const struct method *found = jvm_find_method(jvm, method);

    return found ? name_scopes(jvm,
                               &(struct scope){method, bytecode ? (uint32_t)(bytecode - found->bytecodes)
                                                                : NO_BYTECODE},
                               1, 0)
                 : NULL;
}

const struct named_frame *jvm_name_stub(struct jvm *jvm, const char *name)
{
    return keep(jvm, &(struct named_frame){.runtime = RUNTIME_HOTSPOT,
                                           .physical = {.name = name, .origin = FROM_SYSTEM}});
}

/* A ScopeDesc starts with its caller's offset, its method's number from 1, and its bytecode index from -1.
 * Returns how many there are, or 0. */
static size_t read_scopes(struct vm_structs *vm, const struct blob *blob, uint32_t offset,
                          struct scope scopes[MAX_INLINE_DEPTH])
{
    struct scope *outermost = scopes + MAX_INLINE_DEPTH;

    while (offset && outermost > scopes) {
        struct reader stream = reader_at(vm_copy(vm, blob->scopes + offset, (uint8_t[15]){0}, 15), 0);

        offset = vm_compressed_number(vm, &stream);
        (--outermost)->method = vm_word(
            vm, blob->metadata + (vm_compressed_number(vm, &stream) - UINT64_C(1)) * sizeof(uint64_t));
        outermost->index = vm_compressed_number(vm, &stream) - 1;
        if (stream.failed)
            return 0;
    }

    const size_t count = (size_t)(scopes + MAX_INLINE_DEPTH - outermost);
    memmove(scopes, outermost, count * sizeof(*scopes));
    return count && !offset && scopes[0].method == blob->method ? count : 0;
}

/*
 * Only calls and safepoints are described, unless the VM was asked for more: then each PcDesc is for the code
 * before it. Elsewhere nothing is inlined that we know of, since compilers mix the code of inlined methods.
 */
const struct named_frame *jvm_name_compiled(struct jvm *jvm, struct blob *blob, uint64_t address,
                                            bool after_call)
{
    const bool describes_all = jvm->vm.flags.describes_all_code;
    const size_t index = blob_find_pc_desc(blob, address + (describes_all && !after_call));
    const uint32_t scope = index < blob->pc_descs.count && (describes_all || blob_describes(blob, address))
                               ? blob->pc_descs.items[index].scope
                               : 0;
    const struct named_frame *named = map_get(&blob->frames, scope);

    if (named)
        return named;

    struct scope scopes[MAX_INLINE_DEPTH] = {{blob->method, NO_BYTECODE}};
    const size_t count = scope ? read_scopes(&jvm->vm, blob, scope, scopes) : 1;
    named = count ? name_scopes(jvm, scopes, count, blob->code) : NULL;
    /* The blob was there at the event. If it has gone since, other methods may be where its own were. */
    return named && jvm_still_has_blob(jvm, blob) &&
                   jvm_note_allocation(jvm, map_put(&blob->frames, scope, (void *)named), MAP_ENTRY_SIZE)
               ? named
               : NULL;
}

/* Appends a descriptor's first type as the source has it, and returns the rest. */
static const char *append_type(struct text *text, const char *descriptor)
{
    static const char letters[] = "BCDFIJSZV";
    static const char *const primitives[] = {"byte", "char",  "double",  "float", "int",
                                             "long", "short", "boolean", "void"};
    const size_t dimensions = strspn(descriptor, "[");
    const char *next = descriptor + dimensions, *letter = *next ? strchr(letters, *next) : NULL;

    if (letter)
        text_append(text, primitives[letter - letters]);
    while (!letter && *next && *++next && *next != ';')
        text_printf(text, "%c", *next == '/' ? '.' : *next);
    for (size_t i = 0; i < dimensions; i++)
        text_append(text, "[]");
    return next + !!*next;
}

/* perf-map-agent writes "Lcom/shop/Cart;::add" or "com.shop.Cart::add". */
static bool is_agent_name(const char *own, const char *name)
{
    const char *method = strrchr(own, '.');

    name += *name == 'L' && strstr(name, ";::");
    while (method && own < method && *own == (*name == '/' ? '.' : *name)) {
        own++;
        name++;
    }
    name += *name == ';';
    return own == method && has_prefix(name, "::") && !strcmp(name + 2, method + 1);
}

/* The VM itself writes "int com.shop.Cart.add(java.lang.String, long[])". */
bool jvm_is_same_function(const struct named_frame *frame, const char *map_name)
{
    const char *result = frame->signature ? strchr(frame->signature, ')') : NULL;
    SCOPED(text) struct text own = {0};

    if (!result)
        return false;
    append_type(&own, result + 1);
    text_printf(&own, " %s(", frame->physical.name);
    for (const char *next = frame->signature + 1; next < result;) {
        next = append_type(&own, next);
        text_append(&own, next < result ? ", " : "");
    }
    text_append(&own, ")");
    return !strcmp(text_string(&own), map_name) || is_agent_name(frame->physical.name, map_name);
}
