/*
 * A tracepoint's scope. Its format spells each field's type as the source does, and BTF is asked only for
 * what neither C nor the field's size and sign can tell.
 */
#include "probe/compile/site_scopes.h"
#include "probe/syntax/words.h"
#include "probe/types/calling.h"

/* A type's spelling, without its qualifiers. */
struct spelling {
    enum type_tag tag;
    char name[128];
    size_t stars;
};

static struct spelling parse_spelling(const char *text)
{
    struct spelling spelling = {.tag = TAG_TYPEDEF};

    for (size_t length, used = 0; *text; text += length) {
        length = strcspn(text, " *");
        if (!length) {
            spelling.stars += *text == '*';
            length = 1;
        } else if (word_is_in("struct", text, length)) {
            spelling.tag = TAG_STRUCT;
        } else if (word_is_in("union", text, length)) {
            spelling.tag = TAG_UNION;
        } else if (word_is_in("enum", text, length)) {
            spelling.tag = TAG_ENUM;
        } else if (!word_is_in("const,volatile,__user", text, length) && !memchr(text, '(', length) &&
                   used + length + 2 <= sizeof(spelling.name)) {
            if (used)
                spelling.name[used++] = ' ';
            memcpy(spelling.name + used, text, length);
            used += length;
        }
    }
    return spelling;
}

/* Returns NULL if the type is not known. A pointer to one that is not known points to void. */
static const struct type *resolve(struct scope *scope, const char *text)
{
    const struct spelling spelling = parse_spelling(text);
    const struct type *type = spelling.tag == TAG_TYPEDEF ? type_builtin(spelling.name) : NULL;

    if (!type)
        type = scope->kernel_types->find_type(scope->kernel_types, spelling.tag, spelling.name, NULL);
    for (size_t i = 0; i < spelling.stars; i++)
        type = type_pointer_to(type ?: &void_type, &scope->arena);
    return type;
}

static const struct type *by_size(struct scope *scope, uint32_t size, bool is_signed)
{
    if (is_integer_size(size))
        return type_integer(size, is_signed);
    return type_array_of(type_integer(1, false), size, &scope->arena);
}

static const struct type *field_type(struct scope *scope, const struct tracepoint_field *field,
                                     bool is_syscall)
{
    /* This spares reading BTF for a dev_t or a gfp_t. */
    const bool is_small_number = !is_syscall && !field->is_data_loc && !field->array_length && field->size &&
                                 field->size < sizeof(uint64_t);
    const struct type *type =
        is_small_number ? type_builtin(parse_spelling(field->type).name) : resolve(scope, field->type);

    if (field->is_data_loc)
        return type_pointer_to(type ?: type_integer(1, false), &scope->arena);
    if (field->array_length || !field->size) {
        if (!type || !type->size || field->size % type->size)
            type = by_size(scope, field->size ? field->size / field->array_length : 1, field->is_signed);
        return type && type->size ? type_array_of(type, field->size / type->size, &scope->arena) : type;
    }
    /* A system call's arguments each fill 8 bytes, of which the declared type takes the first. */
    if (type && type->size && (is_syscall ? type->size <= field->size : type->size == field->size))
        return type;
    return by_size(scope, field->size, field->is_signed);
}

static bool is_syscall(const struct tracepoint *tracepoint)
{
    return tracepoint->fields.count && !strcmp(tracepoint->fields.items[0].name, "__syscall_nr");
}

static struct place place_of(const struct tracepoint_field *field)
{
    return place_in_memory(INPUT_RECORD, field->offset, SPACE_ANY);
}

static struct binding field_binding(struct scope *scope, const struct tracepoint_field *field,
                                    bool in_syscall)
{
    struct binding binding = {
        .name = arena_printf(&scope->arena, "args->%s", field->name),
        .type = field_type(scope, field, in_syscall),
        .place = place_of(field),
        .pointees = in_syscall ? SPACE_USER : SPACE_ANY,
    };

    if (field->is_data_loc)
        binding.place.kind = PLACE_DATA_LOC;
    if (has_prefix(field->type, "__rel_loc"))
        binding.place = place_nowhere("__rel_loc fields are not supported");
    return binding;
}

static struct error *bind_fields(struct scope *scope, const struct tracepoint *tracepoint, bool is_declared,
                                 bool at_entry)
{
    VECTOR_FOR_EACH (field, &tracepoint->fields) {
        /* Newer kernels list copies of a system call's strings too, but do not give them to BPF. */
        if (field->is_data_loc && is_syscall(tracepoint))
            continue;

        struct binding binding = field_binding(scope, field, is_syscall(tracepoint));
        binding.is_declared = is_declared;
        binding.at_entry = at_entry;
        TRY(scope_bind(scope, binding));
        if (field->is_data_loc)
            TRY(scope_bind(
                scope, (struct binding){.name = arena_printf(&scope->arena, "args->data_loc_%s", field->name),
                                        .type = type_integer(sizeof(int32_t), true),
                                        .place = place_of(field),
                                        .pointees = SPACE_ANY}));
    }
    return NULL;
}

struct error *scope_for_tracepoint(struct scope *scope, const struct tracepoint *tracepoint)
{
    const struct place nowhere = place_nowhere("a tracepoint has fields instead; use args->NAME");

    TRY(bind_fields(scope, tracepoint, true, false));
    for (size_t i = 0; i < CALLING_ARGUMENTS; i++)
        TRY(scope_bind_argument(scope, i, nowhere, SPACE_ANY));
    TRY(scope_bind_result(scope, nowhere, SPACE_ANY));
    return scope_bind_registers(scope, SPACE_ANY, nowhere.why);
}

/* Returns the `index`th field after the call's number, or NULL. */
static const struct tracepoint_field *syscall_value(const struct tracepoint *tracepoint, size_t index)
{
    if (!tracepoint || index + 1 >= tracepoint->fields.count)
        return NULL;

    const struct tracepoint_field *field = &tracepoint->fields.items[index + 1];
    return field->is_data_loc ? NULL : field;
}

struct error *scope_for_syscall(struct scope *scope, const struct tracepoint *enter,
                                const struct tracepoint *exit)
{
    const struct tracepoint_field *field = syscall_value(exit, 0);

    scope->takes_signature = true;
    TRY(scope_bind_result(scope,
                          field ? place_of(field) : place_nowhere("the system call has no exit tracepoint"),
                          SPACE_USER));
    if (scope->is_return && exit)
        TRY(bind_fields(scope, exit, false, false));
    for (size_t i = 0; i < CALLING_ARGUMENTS; i++) {
        field = syscall_value(enter, i);
        TRY(scope_bind_argument(
            scope, i, field ? place_of(field) : place_nowhere("the system call has fewer arguments"),
            SPACE_USER));
    }
    for (size_t i = 0; (field = syscall_value(enter, i)); i++) {
        struct binding binding = field_binding(scope, field, true);

        binding.name = field->name;
        binding.is_declared = true;
        binding.at_entry = scope->is_return;
        TRY(scope_bind(scope, binding));
    }
    TRY(bind_fields(scope, enter, false, scope->is_return));
    return scope_bind_registers(scope, SPACE_ANY,
                                "this probe uses the system call's tracepoint, which is given no registers");
}
