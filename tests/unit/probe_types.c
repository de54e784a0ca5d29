#include "probe_types.h"

enum record {
    POINT,
    REQUEST,
    SOCK_COMMON,
    SOCK,
    TASK,
    OPAQUE,
    RECORD_COUNT
};

struct named_member {
    enum record record;
    const char *name;
    struct member member;
};

struct probe_types {
    struct type_source source;
    struct type records[RECORD_COUNT];
    VECTOR(struct named_member) members;
    struct arena arena;
};

static bool is_wanted(const char *candidate, const char *name, struct suggestion *near)
{
    suggestion_offer(near, candidate);
    return !strcmp(candidate, name);
}

static const struct type *find_type(struct type_source *source, enum type_tag tag, const char *name,
                                    struct suggestion *near)
{
    const struct type *records = ((struct probe_types *)source)->records;

    for (size_t i = 0; tag == TAG_STRUCT && i < RECORD_COUNT; i++)
        if (is_wanted(records[i].name + strlen("struct "), name, near))
            return &records[i];
    return tag == TAG_TYPEDEF && is_wanted("request_t", name, near) ? &records[REQUEST] : NULL;
}

static bool find_constant(struct type_source *source, const char *name, int64_t *value,
                          struct suggestion *near)
{
    (void)source;
    *value = is_wanted("STATE_DONE", name, near) ? STATE_DONE : STATE_FAILED;
    return *value == STATE_DONE || is_wanted("STATE_FAILED", name, near);
}

static bool find_member(struct type_source *source, const struct type *record, const char *name,
                        struct member *member, struct suggestion *near)
{
    VECTOR_FOR_EACH (candidate, &((struct probe_types *)source)->members) {
        if (candidate->record == record->source_id && is_wanted(candidate->name, name, near)) {
            *member = candidate->member;
            return true;
        }
    }
    return false;
}

static void free_types(struct type_source *source)
{
    struct probe_types *types = (struct probe_types *)source;

    free(types->members.items);
    arena_deinit(&types->arena);
    free(types);
}

static void add(struct probe_types *types, enum record record, const char *name, const struct type *type,
                size_t offset)
{
    assert_true(VECTOR_PUSH(&types->members, (struct named_member){record, name, {type, 8 * offset, 0}}));
}

/* `pattern` has the field's bits set, and no others. */
static void add_bits(struct probe_types *types, const char *name, const char *type,
                     const struct request *pattern)
{
    struct member member = {.type = type_builtin(type)};

    for (size_t bit = 8 * sizeof(*pattern); bit--;) {
        if (((const uint8_t *)pattern)[bit / 8] >> bit % 8 & 1) {
            member.bit_offset = bit;
            member.bit_size++;
        }
    }
    assert_true(VECTOR_PUSH(&types->members, (struct named_member){REQUEST, name, member}));
}

#define ADD(name, type) add(types, REQUEST, #name, type, offsetof(struct request, name))

#define ADD_BITS(name, type, all_ones)                              \
    do {                                                            \
        static const struct request pattern = {.name = (all_ones)}; \
        add_bits(types, #name, type, &pattern);                     \
    } while (0)

static void add_request(struct probe_types *types)
{
    static const struct type double_type = {.kind = TYPE_OTHER, .name = "double", .size = sizeof(double)};
    const struct type *character = type_builtin("char");

    ADD(id, type_builtin("int"));
    ADD(method, type_array_of(character, 4, &types->arena));
    ADD(path, type_pointer_to(character, &types->arena));
    ADD(next, type_pointer_to(&types->records[REQUEST], &types->arena));
    ADD(corners, type_array_of(&types->records[POINT], 4, &types->arena));
    ADD(ratio, &double_type);
    ADD_BITS(low, "unsigned", 7);
    ADD_BITS(negative, "int", -1);
    ADD_BITS(wide, "unsigned", INT32_MAX);
    ADD_BITS(whole, "unsigned", UINT32_MAX);
    ADD_BITS(narrow, "unsigned long", 127);
    ADD_BITS(flag, "bool", 1);
    ADD_BITS(huge, "long", -1);
}

#define RECORD(id, tag, bytes)        \
    [id] = {.kind = TYPE_RECORD,      \
            .name = "struct " tag,    \
            .size = (bytes),          \
            .source = &types->source, \
            .source_id = (id)}

struct type_source *probe_types_new(void)
{
    struct probe_types *types = malloc(sizeof(*types));

    if (!types)
        abort();
    *types = (struct probe_types){
        .source = {find_type, find_constant, find_member, free_types},
        .records =
            {
                RECORD(POINT, "point", sizeof(struct point)),
                RECORD(REQUEST, "request", sizeof(struct request)),
                RECORD(SOCK_COMMON, "sock_common", sizeof(struct sock_common)),
                RECORD(SOCK, "sock", sizeof(struct sock)),
                RECORD(TASK, "task_struct", sizeof(struct task_struct)),
                RECORD(OPAQUE, "opaque", 0),
            },
    };
    add_request(types);
    add(types, POINT, "x", type_builtin("short"), offsetof(struct point, x));
    add(types, POINT, "y", type_builtin("u8"), offsetof(struct point, y));
    add(types, SOCK_COMMON, "skc_dport", type_builtin("u16"), offsetof(struct sock_common, skc_dport));
    add(types, SOCK, "__sk_common", &types->records[SOCK_COMMON], offsetof(struct sock, common));
    add(types, TASK, "pid", type_builtin("int"), offsetof(struct task_struct, pid));
    add(types, TASK, "comm", type_array_of(type_builtin("char"), 16, &types->arena),
        offsetof(struct task_struct, comm));
    return &types->source;
}

struct binding *machine_bind_pointer(struct machine *machine, const char *name, const char *tag,
                                     const void *pointer)
{
    struct suggestion near = {.wanted = tag};
    const struct type *record = find_type(machine->scope.kernel_types, TAG_STRUCT, tag, &near);

    return machine_bind(machine, name, type_pointer_to(record, &machine->scope.arena), (uintptr_t)pointer);
}
