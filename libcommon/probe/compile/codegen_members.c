/* The operators . and ->, and the names that only look like them: args->fd, ctx->dx. */
#include <stdio.h>

#include "probe/compile/codegen.h"

/* Kernel headers define these as macros, which BTF does not record: sk_dport is __sk_common.skc_dport. */
static const struct member_macro {
    const char *record;
    const char *prefix;
    const char *path[2];
} member_macros[] = {
    {"struct sock", "sk_", {"__sk_common"}},
    {"struct inet_sock", "inet_", {"sk", "__sk_common"}},
};

/* Moves `member` on to its own member `name`. */
static bool step_into(struct member *member, const char *name, struct suggestion *near)
{
    const struct type *record = member->type;
    struct member inner = {0};

    if (record->kind != TYPE_RECORD || !record->source ||
        !record->source->find_member(record->source, record, name, &inner, near))
        return false;
    inner.bit_offset += member->bit_offset;
    *member = inner;
    return true;
}

static bool expand_macro(const struct member_macro *macro, const char *name, struct member *member)
{
    struct suggestion unused = {.wanted = name};
    char inner_name[64];

    if (strcmp(member->type->name, macro->record) != 0 ||
        strncmp(name, macro->prefix, strlen(macro->prefix)) != 0)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(macro->path) && macro->path[i]; i++)
        if (!step_into(member, macro->path[i], &unused))
            return false;
    snprintf(inner_name, sizeof(inner_name), "skc_%s", name + strlen(macro->prefix));
    return step_into(member, inner_name, &unused);
}

static bool find_member(const struct type *record, const char *name, struct member *member,
                        struct suggestion *near)
{
    *member = (struct member){.type = record};
    if (step_into(member, name, near))
        return true;
    for (size_t i = 0; record->name && i < ARRAY_SIZE(member_macros); i++) {
        *member = (struct member){.type = record};
        if (expand_macro(&member_macros[i], name, member))
            return true;
    }
    return false;
}

static struct error *select_member(struct codegen *gen, const struct node *node, struct operand *operand)
{
    const struct type *record = operand->type;
    struct suggestion near = {.wanted = node->name};
    struct member member;

    if (record->kind == TYPE_POINTER && node->kind == NODE_DOT)
        return OPERAND_ERROR(gen, operand, "this is a pointer; did you mean ->%s?", node->name);
    if (record->kind != TYPE_RECORD)
        return SYNTAX_ERROR(gen->probe, node->focus, "%s is no struct or union, so it has no member %s",
                            codegen_spell(gen, record), node->name);
    if (!find_member(record, node->name, &member, &near)) {
        struct error *error = error_usage("%s has no member %s", codegen_spell(gen, record), node->name);

        return probe_blame(
            gen->probe, node->focus,
            suggestion_advise(&near, error,
                              record->size ? NULL : "its definition is not in the debug information"));
    }
    operand->node = node;
    operand->type = member.type;
    operand->bit_offset += member.bit_offset;
    operand->bit_size = member.bit_size;
    if (!operand->in_memory && !member.bit_size && type_is_scalar(member.type))
        operand->bit_size = 8 * (uint32_t)member.type->size;
    return NULL;
}

/* Whether `name` is a pointer to a record with that member. Many functions have a `ctx` of their own. */
static bool has_real_member(const struct codegen *gen, const char *name, const char *member_name)
{
    const struct binding *binding = codegen_find_binding(gen, name);
    struct suggestion unused = {.wanted = member_name};
    struct member member;

    return binding && binding->type->kind == TYPE_POINTER &&
           find_member(binding->type->target, member_name, &member, &unused);
}

/* Leaves `found` NULL if the arrow is an ordinary one. */
static struct error *find_compound_name(struct codegen *gen, const struct node *node,
                                        const struct binding **found)
{
    const char *base = node->operands[0]->name;
    struct suggestion near = {.wanted = node->name};
    bool is_compound = false;

    if (node->kind != NODE_ARROW || node->operands[0]->kind != NODE_NAME ||
        codegen_find_parameter(gen, base) || has_real_member(gen, base, node->name))
        return NULL;

    const size_t length = strlen(base);
    VECTOR_FOR_EACH (binding, &gen->scope->bindings) {
        if (strncmp(binding->name, base, length) != 0 || strncmp(binding->name + length, "->", 2) != 0)
            continue;
        if (!strcmp(binding->name + length + 2, node->name)) {
            *found = binding;
            return NULL;
        }
        is_compound = true;
        suggestion_offer(&near, binding->name + length + 2);
    }
    if (!is_compound || codegen_find_binding(gen, base))
        return NULL;
    return probe_blame(gen->probe, node->focus,
                       suggestion_advise(&near, error_usage("%s has no member %s", base, node->name),
                                         strcmp(base, "ctx") != 0
                                             ? "--list shows the names that a probe has"
                                             : "registers are named as in " ARCH_SOME_REGISTERS));
}

static const struct type *type_before_arrow(const struct codegen *gen, const struct node *node,
                                            const struct type *type)
{
    const bool is_bound = node->kind == NODE_NAME && !codegen_find_parameter(gen, node->name);
    const struct binding *binding = is_bound ? codegen_find_binding(gen, node->name) : NULL;

    return binding && binding->as_pointer ? binding->as_pointer : type;
}

struct error *compile_member(struct codegen *gen, struct operand *result)
{
    const struct node *node = result->node;
    const struct binding *binding = NULL;

    TRY(find_compound_name(gen, node, &binding));
    if (binding)
        return operand_bind(gen, result, binding, binding->type);
    TRY(compile_operand(gen, node->operands[0], result->reg, result));
    if (node->kind == NODE_ARROW) {
        if (result->type->kind == TYPE_RECORD)
            return OPERAND_ERROR(gen, result, "this is not a pointer; did you mean .%s?", node->name);
        TRY(operand_load(gen, result));
        result->type = type_before_arrow(gen, node->operands[0], result->type);
        TRY(operand_dereference(gen, result));
    }
    return select_member(gen, node, result);
}
