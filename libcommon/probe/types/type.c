#include "probe/types/type.h"

#include <inttypes.h>

#include "probe/syntax/words.h"

#define INTEGER(spelling, bytes, has_sign) \
    {.kind = TYPE_INTEGER, .name = (spelling), .size = (bytes), .is_signed = (has_sign)}

const struct type void_type = {.kind = TYPE_VOID, .name = "void"};

static const struct type bool_type = {.kind = TYPE_BOOL, .name = "bool", .size = 1};

/* Each with the other names that it goes by. */
static const struct {
    struct type type;
    const char *aliases;
} integers[] = {
    {INTEGER("unsigned char", 1, false), "u8,__u8,uint8_t,u_char"},
    {INTEGER("char", 1, true), "signed char,s8,__s8,int8_t"},
    {INTEGER("unsigned short", 2, false), "unsigned short int,u16,__u16,uint16_t,__be16,__le16,umode_t"},
    {INTEGER("short", 2, true), "short int,signed short,s16,__s16,int16_t"},
    {INTEGER("unsigned int", 4, false),
     "unsigned,u32,__u32,uint32_t,__be32,__le32,uid_t,gid_t,mode_t,socklen_t"},
    {INTEGER("int", 4, true), "signed,signed int,s32,__s32,int32_t,pid_t,clockid_t"},
    {INTEGER("unsigned long", 8, false),
     "unsigned long int,unsigned long long,u64,__u64,uint64_t,__be64,__le64,size_t,uintptr_t"},
    {INTEGER("long", 8, true),
     "long int,signed long,long long,s64,__s64,int64_t,ssize_t,intptr_t,ptrdiff_t,off_t,loff_t,time_t"},
};

const struct type *type_integer(uint64_t size, bool is_signed)
{
    return &integers[2 * __builtin_ctzll(size) + is_signed].type;
}

const struct type *type_builtin(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(integers); i++)
        if (!strcmp(name, integers[i].type.name) || word_is_in(integers[i].aliases, name, strlen(name)))
            return &integers[i].type;
    if (word_is_in("bool,_Bool", name, strlen(name)))
        return &bool_type;
    return strcmp(name, "void") != 0 ? NULL : &void_type;
}

const struct type *type_pointer_to(const struct type *target, struct arena *arena)
{
    const struct type pointer = {.kind = TYPE_POINTER, .size = sizeof(uint64_t), .target = target};

    return target ? arena_copy(arena, &pointer, sizeof(pointer)) : NULL;
}

const struct type *type_array_of(const struct type *target, uint64_t count, struct arena *arena)
{
    const struct type array = {
        .kind = TYPE_ARRAY, .size = target ? target->size * count : 0, .target = target};

    return target ? arena_copy(arena, &array, sizeof(array)) : NULL;
}

const struct type *type_named(struct type type, enum type_tag tag, const char *name, struct arena *arena)
{
    static const char *const keywords[] = {
        [TAG_TYPEDEF] = "", [TAG_STRUCT] = "struct ", [TAG_UNION] = "union ", [TAG_ENUM] = "enum "};

    type.name = name ? arena_printf(arena, "%s%s", keywords[tag], *name ? name : "{...}") : NULL;
    return type.name ? arena_copy(arena, &type, sizeof(type)) : NULL;
}

const struct type *type_ambiguous(enum type_tag tag, const char *name, const char *owner, struct arena *arena)
{
    return type_named((struct type){.kind = TYPE_OTHER}, tag,
                      arena_printf(arena, "%s (%s has several that differ)", name, owner), arena);
}

void type_describe(const struct type *type, const char *name, struct text *text)
{
    const struct type *base = type;
    size_t stars = 0;

    for (; base->target; base = base->target)
        stars += base != type || base->kind == TYPE_POINTER;
    text_printf(text, "%s%s", base->name, stars || *name ? " " : "");
    while (stars--)
        text_append(text, "*");
    text_append(text, name);
    if (type->target && type->kind == TYPE_ARRAY)
        text_printf(text, "[%" PRIu64 "]", type->target->size ? type->size / type->target->size : 0);
}
