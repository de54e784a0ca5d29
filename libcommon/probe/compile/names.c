/* Looks up values, types and members. A signature's names hide the site's, and those hide the rest. */
#include <stdio.h>

#include "probe/compile/codegen.h"

static const struct {
    const char *name;
    enum vm_builtin builtin;
} variables[] = {
    {"$pid", BUILTIN_TID}, /* the kernel's naming, which bcc follows */
    {"$tgid", BUILTIN_PID}, {"$uid", BUILTIN_UID},   {"$gid", BUILTIN_GID},
    {"$cpu", BUILTIN_CPU},  {"$task", BUILTIN_TASK},
};

static const struct binding *find_binding(const struct codegen *gen, const char *name)
{
    VECTOR_FOR_EACH (binding, &gen->scope->bindings)
        if (!strcmp(binding->name, name))
            return binding;
    return NULL;
}

static const struct parameter *find_parameter(const struct codegen *gen, const char *name)
{
    const struct probe_syntax *syntax = gen->probe->syntax;

    for (size_t i = 0; i < syntax->parameter_count; i++)
        if (!strcmp(syntax->parameters[i].name, name))
            return &syntax->parameters[i];
    return NULL;
}

/* The kernel has renamed these, but system calls still take them and programs still call them so. */
static const struct type *find_renamed(struct type_source *kernel, const struct type_name *name)
{
    static const char *const renamed[][2] = {
        {"timespec", "__kernel_timespec"},
        {"timeval", "__kernel_old_timeval"},
        {"itimerspec", "__kernel_itimerspec"},
    };

    for (size_t i = 0; kernel && name->tag == TAG_STRUCT && i < ARRAY_SIZE(renamed); i++)
        if (!strcmp(name->name, renamed[i][0]))
            return kernel->find_type(kernel, TAG_STRUCT, renamed[i][1], NULL);
    return NULL;
}

struct error *codegen_find_type(struct codegen *gen, const struct type_name *name, const struct type **result)
{
    static const char *const tags[] = {
        [TAG_TYPEDEF] = "type", [TAG_STRUCT] = "struct", [TAG_UNION] = "union", [TAG_ENUM] = "enum"};
    struct type_source *const sources[] = {gen->scope->own_types, gen->scope->kernel_types};
    struct suggestion near = {.wanted = name->name};
    const struct type *type = name->builtin;

    for (size_t i = 0; !type && i < ARRAY_SIZE(sources); i++)
        if (sources[i])
            type = sources[i]->find_type(sources[i], name->tag, name->name, &near);
    type = type ?: find_renamed(gen->scope->kernel_types, name);
    if (!type)
        return probe_blame(gen->probe, name->span,
                           suggestion_advise(&near, error_usage("unknown %s %s", tags[name->tag], name->name),
                                             "types come from the program's DWARF and the kernel's BTF"));
    for (uint32_t i = 0; i < name->stars; i++)
        TRY_ALLOC(type = type_pointer_to(type, &gen->arena));
    *result = type;
    return NULL;
}

/* Floating point travels in registers of its own, so it takes none of arg1, arg2, ... */
static bool is_floating(const struct parameter *parameter)
{
    const struct type_name *name = &parameter->type_name;

    return !name->stars && name->builtin && name->builtin->kind == TYPE_OTHER;
}

/* A pointee is looked up only if it is used, so a pasted prototype works without its header. */
struct error *codegen_check_signature(struct codegen *gen)
{
    const struct probe_syntax *syntax = gen->probe->syntax;

    if (syntax->signature_span.length && !gen->scope->takes_signature)
        return SYNTAX_ERROR(gen->probe, syntax->signature_span,
                            "a signature does not apply here; cast each value instead");
    for (size_t i = 0; i < syntax->parameter_count; i++) {
        const struct type_name *name = &syntax->parameters[i].type_name;
        const struct type *type = &void_type;

        if (name->stars || is_floating(&syntax->parameters[i]))
            continue;
        TRY(codegen_find_type(gen, name, &type));
        if (!type_is_scalar(type))
            return SYNTAX_ERROR(gen->probe, name->span, "a signature cannot tell where a %s is passed",
                                codegen_type_name(gen, type));
    }
    return NULL;
}

static struct error *compile_parameter(struct codegen *gen, const struct parameter *parameter,
                                       struct operand *result)
{
    const struct type *type = &void_type;
    unsigned number = 1;
    char name[16];

    if (is_floating(parameter))
        return OPERAND_ERROR(gen, result, "a probe cannot read floating point");
    for (const struct parameter *earlier = gen->probe->syntax->parameters; earlier < parameter; earlier++)
        number += !is_floating(earlier);
    snprintf(name, sizeof(name), "arg%u", number);

    const struct binding *binding = find_binding(gen, name);
    if (!binding)
        return OPERAND_ERROR(gen, result, "%s would be %s, and there is none here", parameter->name, name);
    TRY(codegen_find_type(gen, &parameter->type_name, &type));
    return operand_bind(gen, result, binding, type);
}

static struct error *compile_builtin(struct codegen *gen, enum vm_builtin builtin, struct operand *result)
{
    struct type_source *kernel = gen->scope->kernel_types;

    EMIT(gen, OP_BUILTIN, .to = result->reg, .aux = builtin);
    result->type = type_integer(sizeof(uint32_t), false);
    if (builtin != BUILTIN_TASK)
        return NULL;

    const struct type *task = kernel ? kernel->find_type(kernel, TAG_STRUCT, "task_struct", NULL) : NULL;
    if (!task)
        return OPERAND_ERROR(gen, result, "$task needs the kernel's BTF, which cannot be read");
    TRY_ALLOC(result->type = type_pointer_to(task, &gen->arena));
    return NULL;
}

static struct error *compile_variable(struct codegen *gen, struct operand *result)
{
    const char *name = result->node->name;
    struct suggestion near = {.wanted = name};

    if (!strcmp(name, "$latency")) {
        if (!gen->scope->is_return)
            return OPERAND_ERROR(gen, result, "only a return probe (r:) has $latency");
        gen->uses_latency = true;
        EMIT(gen, OP_LATENCY, .to = result->reg);
        result->type = type_integer(sizeof(uint64_t), false);
        return NULL;
    }
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
        if (!strcmp(name, variables[i].name))
            return compile_builtin(gen, variables[i].builtin, result);
        suggestion_offer(&near, variables[i].name);
    }
    suggestion_offer(&near, "$latency");
    return probe_blame(gen->probe, result->node->focus,
                       suggestion_advise(&near, error_usage("unknown variable %s", name),
                                         "there are $pid, $tgid, $uid, $gid, $cpu, $task and $latency"));
}

static bool find_constant(const struct scope *scope, const char *name, int64_t *value,
                          struct suggestion *near)
{
    struct type_source *const sources[] = {scope->own_types, scope->kernel_types};

    *value = !strcmp(name, "true");
    if (*value || !strcmp(name, "false") || !strcmp(name, "NULL"))
        return true;
    for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
        if (sources[i] && sources[i]->find_constant(sources[i], name, value, near))
            return true;
    return false;
}

/* The kernel has a constant close to almost any short word, so the site's own names are preferred. */
static struct error *unknown_name(const struct codegen *gen, const struct node *node,
                                  const struct suggestion *near_constant)
{
    const struct probe_syntax *syntax = gen->probe->syntax;
    const char *name = node->name;
    struct suggestion near = {.wanted = name};
    const bool is_capital = *name >= 'A' && *name <= 'Z';
    const char *advice =
        is_capital ? "enum constants are known, but a macro must be written as its value"
        : gen->scope->lacks_parameters
            ? "the function's DWARF is missing or split, so its parameters are arg1, arg2, ..."
            : "--list shows the names that a probe has";

    if (!strcmp(name, "args") && gen->probe->spec.kind != PROBE_TRACEPOINT)
        return SYNTAX_ERROR(gen->probe, node->focus, "args->NAME is for tracepoints; use arg1, arg2, ...");
    for (size_t i = 0; i < syntax->parameter_count; i++)
        suggestion_offer(&near, syntax->parameters[i].name);
    VECTOR_FOR_EACH (binding, &gen->scope->bindings)
        suggestion_offer(&near, binding->name);
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
        if (!strcmp(name, variables[i].name + 1))
            suggestion_offer(&near, variables[i].name);
    return probe_blame(gen->probe, node->focus,
                       suggestion_advise(near.best[0] || !is_capital ? &near : near_constant,
                                         error_usage("unknown name %s", name), advice));
}

static struct error *compile_constant(struct codegen *gen, struct operand *result)
{
    struct suggestion near = {.wanted = result->node->name};
    int64_t value;

    if (!find_constant(gen->scope, near.wanted, &value, &near))
        return unknown_name(gen, result->node, &near);
    EMIT(gen, OP_CONSTANT, .to = result->reg, .immediate = (uint64_t)value);
    if (value >= INT32_MIN && value <= UINT32_MAX)
        result->type = type_integer(sizeof(int32_t), value <= INT32_MAX);
    else
        result->type = type_integer(sizeof(int64_t), true);
    return NULL;
}

/* The program's own constants hide its variables, and those hide the kernel's constants. */
static struct error *compile_global_or_constant(struct codegen *gen, struct operand *result)
{
    const struct globals *globals = &gen->scope->globals;
    const char *name = result->node->name;
    struct global global = {0};

    if (globals->find &&
        !find_constant(&(struct scope){.own_types = gen->scope->own_types}, name, &(int64_t){0}, NULL))
        TRY(globals->find(globals, name, &gen->arena, &global));
    if (global.why_not)
        return OPERAND_ERROR(gen, result, "cannot use %s: %s", name, global.why_not);
    if (!global.type)
        return compile_constant(gen, result);
    TRY(operand_bind(gen, result, &globals->origin, globals->origin.type));
    emit_with_constant(gen, OP_ADD, result->reg, (uint64_t)global.distance);
    if (global.is_indirect)
        EMIT(gen, OP_LOAD, .to = result->reg, .a = result->reg, .b = SPACE_USER, .aux = sizeof(uint64_t));
    result->type = global.type;
    result->in_memory = true;
    result->space = SPACE_USER;
    return NULL;
}

struct error *compile_name(struct codegen *gen, struct operand *result)
{
    const struct node *node = result->node;
    const struct parameter *parameter = find_parameter(gen, node->name);
    const struct binding *binding = find_binding(gen, node->name);

    if (parameter)
        TRY(compile_parameter(gen, parameter, result));
    else if (binding)
        TRY(operand_bind(gen, result, binding, binding->type));
    else
        TRY(*node->name == '$' ? compile_variable(gen, result) : compile_global_or_constant(gen, result));
    if (node->is_user)
        result->pointees = SPACE_USER;
    return NULL;
}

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
    char inner_name[64];

    if (strcmp(member->type->name, macro->record) != 0 || !has_prefix(name, macro->prefix))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(macro->path) && macro->path[i]; i++)
        if (!step_into(member, macro->path[i], NULL))
            return false;
    snprintf(inner_name, sizeof(inner_name), "skc_%s", name + strlen(macro->prefix));
    return step_into(member, inner_name, NULL);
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
                            codegen_type_name(gen, record), node->name);
    if (!find_member(record, node->name, &member, &near)) {
        struct error *error = error_usage("%s has no member %s", codegen_type_name(gen, record), node->name);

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
    const struct binding *binding = find_binding(gen, name);
    struct member member;

    return binding && binding->type->kind == TYPE_POINTER &&
           find_member(binding->type->target, member_name, &member, NULL);
}

/* args->fd and ctx->dx are each one binding. Leaves `found` NULL if the arrow is an ordinary one. */
static struct error *find_compound_name(struct codegen *gen, const struct node *node,
                                        const struct binding **found)
{
    const char *base = node->operands[0]->name;
    struct suggestion near = {.wanted = node->name};
    bool is_compound = false;

    if (node->kind != NODE_ARROW || node->operands[0]->kind != NODE_NAME || find_parameter(gen, base) ||
        has_real_member(gen, base, node->name))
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
    if (!is_compound || find_binding(gen, base))
        return NULL;
    return probe_blame(gen->probe, node->focus,
                       suggestion_advise(&near, error_usage("%s has no member %s", base, node->name),
                                         strcmp(base, "ctx") != 0
                                             ? "--list shows the names that a probe has"
                                             : "registers are named as in " ARCH_SOME_REGISTERS));
}

struct error *compile_member(struct codegen *gen, struct operand *result)
{
    const struct node *node = result->node, *base = node->operands[0];
    const struct binding *binding = NULL;

    TRY(find_compound_name(gen, node, &binding));
    if (binding)
        return operand_bind(gen, result, binding, binding->type);
    TRY(compile_operand(gen, base, result->reg, result));
    if (node->kind == NODE_ARROW) {
        if (result->type->kind == TYPE_RECORD)
            return OPERAND_ERROR(gen, result, "this is not a pointer; did you mean .%s?", node->name);
        TRY(operand_load(gen, result));
        if (base->kind == NODE_NAME && !find_parameter(gen, base->name) &&
            (binding = find_binding(gen, base->name)))
            result->type = binding->as_pointer ?: result->type;
        TRY(operand_dereference(gen, result));
    }
    return select_member(gen, node, result);
}
