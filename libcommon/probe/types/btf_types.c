/*
 * Types are converted one at a time, as they are met. A record's members wait until one is asked for, so a
 * parameter costs a few lookups however much of the kernel can be reached from it.
 */
#include "probe/types/btf_types.h"

enum {
    MAX_DEPTH = 32
};

static const uint32_t kinds_of[] = {
    [TAG_TYPEDEF] = 1 << BTF_KIND_TYPEDEF,
    [TAG_STRUCT] = 1 << BTF_KIND_STRUCT,
    [TAG_UNION] = 1 << BTF_KIND_UNION,
    [TAG_ENUM] = 1 << BTF_KIND_ENUM | 1 << BTF_KIND_ENUM64,
};

static uint64_t pack(struct btf_ref ref)
{
    return (uint64_t)ref.unit << 32 | ref.id;
}

static struct btf_ref unpack(uint64_t key)
{
    return (struct btf_ref){.unit = (uint32_t)(key >> 32), .id = (uint32_t)key};
}

static enum type_tag record_tag(const struct btf_type *type)
{
    return btf_is_union(type) || (btf_is_fwd(type) && btf_kflag(type)) ? TAG_UNION : TAG_STRUCT;
}

/* Returns the definition of a record that is only declared, if there is no doubt about it; else `ref`. */
static struct btf_ref complete(struct btf_index *index, struct btf_ref ref, bool may_load_modules)
{
    const struct btf_type *type = btf_index_type(index, ref);
    AUTO_VECTOR struct btf_refs found = {0};

    if (btf_is_fwd(type))
        btf_index_find(index, kinds_of[record_tag(type)], btf_index_string(index, ref, type->name_off),
                       may_load_modules, &found);
    return found.count && btf_all_agree(index, &found) ? found.items[0] : ref;
}

static const struct type *convert_named(struct btf_source *types, struct btf_ref ref)
{
    const struct btf_type *from = btf_index_type(&types->index, ref);
    const char *name = btf_index_string(&types->index, ref, from->name_off);
    enum type_tag tag = TAG_TYPEDEF;
    struct type type = {.kind = TYPE_OTHER, .size = from->size};

    if (btf_is_composite(from) || btf_is_fwd(from)) {
        type = (struct type){.kind = TYPE_RECORD, .source = &types->source, .source_id = pack(ref)};
        type.size = btf_is_fwd(from) ? 0 : from->size;
        tag = record_tag(from);
    } else if (btf_is_any_enum(from)) {
        type.kind = TYPE_INTEGER;
        type.is_signed = btf_kflag(from);
        tag = TAG_ENUM;
    } else if (btf_is_int(from)) {
        type.kind = btf_int_encoding(from) & BTF_INT_BOOL ? TYPE_BOOL : TYPE_INTEGER;
        type.is_signed = btf_int_encoding(from) & BTF_INT_SIGNED;
    } else if (!btf_is_float(from)) {
        type.size = 0;
        name = "function";
    }
    if (type.kind == TYPE_INTEGER && !is_integer_size(type.size))
        type.kind = TYPE_OTHER;
    /* gcc's "long unsigned int" is not how anyone writes it. */
    if (type.kind == TYPE_INTEGER && type.size > 1 && tag != TAG_ENUM)
        return type_integer(type.size, type.is_signed);
    return type_named(type, tag, name, &types->arena);
}

static const struct type *convert(struct btf_source *types, struct btf_ref from, uint32_t id, size_t depth)
{
    const struct btf_ref ref = btf_index_follow(&types->index, from, id);
    const struct btf_type *raw = btf_index_type(&types->index, ref);
    const struct type *type = map_get(&types->types, pack(ref));

    if (type)
        return type;
    if (btf_is_void(raw) || depth == MAX_DEPTH)
        return &void_type;
    if (btf_is_ptr(raw))
        type = type_pointer_to(convert(types, ref, raw->type, depth + 1), &types->arena);
    else if (btf_is_array(raw))
        type = type_array_of(convert(types, ref, btf_array(raw)->type, depth + 1), btf_array(raw)->nelems,
                             &types->arena);
    else
        type = convert_named(types, complete(&types->index, ref, false));
    return type && map_put(&types->types, pack(ref), (void *)type) ? type : NULL;
}

const struct type *btf_source_type(struct btf_source *types, struct btf_ref from, uint32_t id)
{
    return convert(types, from, id, 0);
}

static void offer_types(const struct btf_index *index, uint32_t kinds, struct suggestion *near)
{
    VECTOR_FOR_EACH (unit, &index->units) {
        for (uint32_t id = unit->first_id, end = btf__type_cnt(unit->btf); id < end; id++) {
            const struct btf_type *type = btf__type_by_id(unit->btf, id);

            if (kinds >> btf_kind(type) & 1)
                suggestion_offer(near, btf__name_by_offset(unit->btf, type->name_off) ?: "");
        }
    }
}

static const struct type *find_type(struct type_source *source, enum type_tag tag, const char *name,
                                    struct suggestion *near)
{
    struct btf_source *types = btf_source_of(source);
    AUTO_VECTOR struct btf_refs found = {0};

    btf_index_find(&types->index, kinds_of[tag], name, true, &found);
    if (!found.count && near)
        offer_types(&types->index, kinds_of[tag], near);
    if (!found.count)
        return NULL;
    if (!btf_all_agree(&types->index, &found))
        return type_ambiguous(tag, name, "the kernel", &types->arena);
    return btf_source_type(types, found.items[0], found.items[0].id);
}

struct constant_search {
    const char *name;
    struct suggestion *near;
    bool is_found, is_ambiguous;
    int64_t value;
};

static int64_t enumerator_value(const struct btf_type *type, uint32_t i)
{
    if (btf_is_enum64(type))
        return (int64_t)btf_enum64_value(btf_enum64(type) + i);
    return btf_kflag(type) ? (int64_t)btf_enum(type)[i].val : (int64_t)(uint32_t)btf_enum(type)[i].val;
}

static void search_constants(const struct btf_unit *unit, struct constant_search *search)
{
    for (uint32_t id = unit->first_id, end = btf__type_cnt(unit->btf); id < end; id++) {
        const struct btf_type *type = btf__type_by_id(unit->btf, id);

        for (uint32_t i = 0; btf_is_any_enum(type) && i < btf_vlen(type); i++) {
            const uint32_t offset =
                btf_is_enum(type) ? btf_enum(type)[i].name_off : btf_enum64(type)[i].name_off;
            const char *name = btf__name_by_offset(unit->btf, offset) ?: "";

            if (strcmp(name, search->name) != 0) {
                suggestion_offer(search->near, name);
                continue;
            }
            search->is_ambiguous |= search->is_found && search->value != enumerator_value(type, i);
            search->is_found = true;
            search->value = enumerator_value(type, i);
        }
    }
}

static bool find_constant(struct type_source *source, const char *name, int64_t *value,
                          struct suggestion *near)
{
    struct btf_index *index = &btf_source_of(source)->index;
    struct constant_search search = {.name = name};

    if (!btf_index_load(index, false))
        return false;
    search_constants(&index->units.items[0], &search);
    if (!search.is_found) {
        /* Comparing for nearness is the slow part, so vmlinux is searched again only now. */
        search.near = near;
        btf_index_load(index, true);
        VECTOR_FOR_EACH (unit, &index->units)
            search_constants(unit, &search);
    }
    *value = search.value;
    return search.is_found && !search.is_ambiguous;
}

static bool search_members(struct btf_source *types, struct btf_ref ref, const char *name,
                           struct member *member, struct suggestion *near, size_t depth)
{
    const struct btf_type *record = btf_index_type(&types->index, ref);

    for (uint32_t i = 0; depth < MAX_DEPTH && btf_is_composite(record) && i < btf_vlen(record); i++) {
        const struct btf_member *entry = btf_members(record) + i;
        const char *own_name = btf_index_string(&types->index, ref, entry->name_off);

        if (!strcmp(own_name, name)) {
            *member = (struct member){.type = btf_source_type(types, ref, entry->type),
                                      .bit_offset = btf_member_bit_offset(record, i),
                                      .bit_size = btf_member_bitfield_size(record, i)};
            return member->type;
        }
        suggestion_offer(near, own_name);
        if (!*own_name && search_members(types, btf_index_follow(&types->index, ref, entry->type), name,
                                         member, near, depth + 1)) {
            member->bit_offset += btf_member_bit_offset(record, i);
            return true;
        }
    }
    return false;
}

static bool find_member(struct type_source *source, const struct type *record, const char *name,
                        struct member *member, struct suggestion *near)
{
    struct btf_source *types = btf_source_of(source);

    return search_members(types, complete(&types->index, unpack(record->source_id), true), name, member, near,
                          0);
}

static void free_source(struct type_source *source)
{
    struct btf_source *types = btf_source_of(source);

    btf_index_deinit(&types->index);
    map_deinit(&types->types);
    arena_deinit(&types->arena);
    free(types);
}

struct type_source *btf_types_new_in(const char *directory)
{
    struct btf_source *types = calloc(1, sizeof(*types));

    if (!types)
        return NULL;
    types->source = (struct type_source){.find_type = find_type,
                                         .find_constant = find_constant,
                                         .find_member = find_member,
                                         .free = free_source};
    types->index.directory = directory;
    return &types->source;
}

struct type_source *btf_types_new(void)
{
    return btf_types_new_in("/sys/kernel/btf");
}

bool btf_types_find_function(struct type_source *types, const char *name, struct kernel_function *function)
{
    struct btf_index *index = &btf_source_of(types)->index;
    AUTO_VECTOR struct btf_refs found = {0};

    btf_index_find(index, 1 << BTF_KIND_FUNC, name, true, &found);
    if (!found.count || !btf_all_agree(index, &found))
        return false;

    const struct btf_ref ref = found.items[0], prototype = btf_index_prototype(index, ref);
    *function = (struct kernel_function){.btf_id = ref.id,
                                         .module = index->units.items[ref.unit].module,
                                         .parameter_count = btf_vlen(btf_index_type(index, prototype))};
    return true;
}
