#include "probe/plan.h"

#include <errno.h>
#include <inttypes.h>

#include "probe/sites/warnings.h"
#include "probe/types/btf_types.h"
#include "symbols/demangle.h"

struct error *plan_init(struct plan *plan, const struct user_context *context, struct locator *locator)
{
    struct type_source *types = btf_types_new();

    *plan = (struct plan){
        .kernel_types = types,
        .kernel = {.types = types, .tracefs = -1, .has_kprobes = kernel_has_kprobes()},
        .user = {.locator = locator, .context = context},
        .user_types.locator = locator,
        .exits.context = context,
    };
    return types ? NULL : error_no_memory();
}

void plan_deinit(struct plan *plan)
{
    if (!plan->kernel_types) /* plan_init() failed, or was never called */
        return;
    exit_finder_deinit(&plan->exits);
    arena_deinit(&plan->names);
    free((void *)plan->timed.items);
    user_types_deinit(&plan->user_types);
    user_finder_deinit(&plan->user);
    kernel_finder_deinit(&plan->kernel);
    plan->kernel_types->free(plan->kernel_types);
    VECTOR_FOR_EACH (probe, &plan->probes)
        probe_free(*probe);
    free((void *)plan->probes.items);
    free(plan->attachments.items);
    free(plan->sites.items);
    free(plan->code.items);
    text_deinit(&plan->warnings);
}

static struct error *parse(struct plan *plan, const char *text, struct parse_options options,
                           const struct probe **result)
{
    AUTO(probe) struct probe *probe = NULL;

    TRY(probe_parse(text, options, &probe));
    TRY_ALLOC(VECTOR_PUSH(&plan->probes, probe));
    *result = TAKE(probe);
    return NULL;
}

static struct error *add_user_sites(const struct probe *probe, const struct user_sites *sites,
                                    bool is_optional, struct attachments *found)
{
    VECTOR_FOR_EACH (site, sites) {
        const struct attachment attachment = {
            .probe = probe,
            .kind = ATTACH_UPROBE,
            .is_return = probe->spec.kind == PROBE_RETURN,
            .is_optional = is_optional,
            .group = site->provider,
            .name = site->name,
            .user = *site,
        };

        TRY_ALLOC(VECTOR_PUSH(found, attachment));
    }
    return NULL;
}

static struct error *find_sites(struct plan *plan, const struct probe *probe, struct attachments *found)
{
    AUTO_VECTOR struct user_sites sites = {0};

    if (!probe->spec.library)
        return kernel_sites_find(&plan->kernel, probe, found, &plan->warnings);
    TRY(user_sites_find(&plan->user, probe, &sites));
    return add_user_sites(probe, &sites, false, found);
}

static struct error *match_probe(struct plan *plan, const struct probe *probe, bool is_regex,
                                 struct attachments *found)
{
    SCOPED(pattern) struct pattern group = {0};
    SCOPED(pattern) struct pattern name = {0};
    AUTO_VECTOR struct user_sites sites = {0};
    const struct probe_spec *spec = &probe->spec;

    if (!is_regex && !spec->has_wildcards)
        return find_sites(plan, probe, found);

    TRY(pattern_init(&group, spec->group ?: "", is_regex));
    TRY(pattern_init(&name, spec->name, is_regex));
    if (spec->library) {
        TRY(user_sites_match(&plan->user, probe, pattern_filter(&name), &sites));
        TRY(add_user_sites(probe, &sites, true, found));
    } else {
        TRY(kernel_sites_match(&plan->kernel, probe, pattern_filter(&group), pattern_filter(&name), found));
    }
    if (found->count)
        return NULL;
    return probe_blame(
        probe, spec->name_span,
        error_new("nothing matches %s; try a wider pattern with {prefix}trace --list", probe->text));
}

static struct error *match_sites(struct plan *plan, const char *text, bool is_regex, bool is_timed,
                                 struct attachments *found)
{
    const struct probe *probe;

    TRY(parse(plan, text, (struct parse_options){.is_pattern = true}, &probe));
    plan->probes.items[plan->probes.count - 1]->spec.is_timed = is_timed && probe->spec.kind == PROBE_RETURN;
    return match_probe(plan, probe, is_regex, found);
}

static struct error *make_scope(struct plan *plan, const struct attachment *site, bool with_dwarf,
                                struct scope *scope)
{
    *scope = (struct scope){.kernel_types = plan->kernel_types, .is_return = site->is_return};
    if (site->kind != ATTACH_UPROBE)
        return scope_for_kernel_site(scope, site, plan->kernel.tracefs);
    return scope_for_user_site(scope, &site->user, &plan->user_types, with_dwarf);
}

static struct error *compile(struct plan *plan, const struct attachment *site, bool with_dwarf,
                             struct compiled *compiled)
{
    SCOPED(scope) struct scope scope = {0};

    compiled_deinit(compiled);
    TRY(make_scope(plan, site, with_dwarf, &scope));
    return probe_compile(site->probe, &scope, compiled);
}

static struct error *add_site(struct plan *plan, const struct attachment *attachment, enum site_role role,
                              size_t pair, const struct bytecode *code)
{
    const struct probe_site site = {
        .role = role,
        .pair = (uint32_t)pair,
        .first_instruction = (uint32_t)plan->code.count,
        .instruction_count = (uint32_t)code->count,
        .is_entry = !attachment->is_return &&
                    (attachment->kind == ATTACH_KPROBE ? !attachment->offset : attachment->user.is_at_entry),
        .is_return = attachment->is_return,
        .has_goroutine = attachment->user.is_go && attachment->user.go_uses_registers,
        .is_tail_jump = attachment->user.is_tail_jump,
        .is_tail_target = attachment->user.is_tail_target,
    };

    VECTOR_FOR_EACH (instruction, code)
        TRY_ALLOC(VECTOR_PUSH(&plan->code, *instruction));
    TRY_ALLOC(VECTOR_PUSH(&plan->sites, site) && VECTOR_PUSH(&plan->attachments, *attachment));
    return NULL;
}

/* Finds the return instructions that are to stand in for a return probe, if any. A pattern's site that can
 * have neither `is_left_out`. */
static struct error *find_exits(struct plan *plan, const struct attachment *site, struct user_sites *exits,
                                bool *is_left_out)
{
    const struct probe *probe = site->probe;
    struct error *error = site->kind == ATTACH_UPROBE && site->is_return
                              ? exits_find(&plan->exits, &site->user, probe->spec.is_timed, exits)
                              : NULL;

    *is_left_out = error && site->is_optional && error->code != ENOMEM;
    if (!*is_left_out)
        return error ? probe_blame(probe, probe->spec.name_span, error) : NULL;
    error_free(error);
    warn_once(&plan->warnings, "some functions that match %s are left out, since their ends cannot be probed",
              probe->text);
    return NULL;
}

/* Adds any site, with one at the function's entry before it if there is `entry_code`. */
static struct error *add_sites(struct plan *plan, const struct attachment *site, enum site_role role,
                               size_t pair, const struct bytecode *entry_code, const struct bytecode *code)
{
    AUTO_VECTOR struct user_sites exits = {0};
    const size_t first = plan->sites.count;
    struct attachment plain = *site;
    bool is_left_out;

    TRY(find_exits(plan, site, &exits, &is_left_out));
    if (is_left_out)
        return NULL;
    plain.is_return = false;
    plain.tracepoint_id = site->entry_tracepoint_id;
    plan->has_entries |= role != ROLE_EVENT;
    if (entry_code)
        TRY(add_site(plan, &plain, ROLE_SAVE_ENTRY, pair, entry_code));
    if (!exits.count)
        return add_site(plan, site, role, pair, code);
    VECTOR_FOR_EACH (instruction, &exits) {
        if (entry_code && instruction->is_exit && instruction->elf_address == site->user.elf_address)
            return error_new("%s does nothing but return; probe its entry", site->name);
        plain.user = *instruction;
        TRY(add_site(plan, &plain, instruction->is_exit ? role : ROLE_TAIL_CALL, pair, code));
    }
    for (size_t i = first; entry_code && i < plan->sites.count; i++)
        plan->sites.items[i].has_exits = true;
    return NULL;
}

static bool has_original(const struct attachments *sites, const struct probe *probe)
{
    VECTOR_FOR_EACH (site, sites)
        if (site->probe == probe && !site->user.is_clone)
            return true;
    return false;
}

static struct error *add_compiled_site(struct plan *plan, const struct attachment *site,
                                       const struct attachments *all)
{
    SCOPED(compiled) struct compiled compiled = {0};
    const size_t pair = plan->sites.count;

    /* DWARF is slow to open, and most probes do without. But a parameter called ctx hides the registers. */
    const bool with_dwarf = site->kind != ATTACH_UPROBE || site->probe->mentions_registers;
    struct error *error = site->probe->is_bare ? NULL : compile(plan, site, with_dwarf, &compiled);
    if (error && !with_dwarf) {
        error_free(error);
        error = compile(plan, site, true, &compiled);
    }
    if (error && site->user.is_clone && has_original(all, site->probe)) {
        error_free(error);
        warn_once(
            &plan->warnings,
            "calls that go to %s are missed: the compiler has specialized that copy of %s, and may have "
            "moved the probe's values; it can be probed by its own name",
            site->name, site->probe->spec.title);
        return NULL;
    }
    TRY(error);
    plan->string_count = MAX(plan->string_count, compiled.string_count);
    if (compiled.needs_entry)
        return add_sites(plan, site, ROLE_EVENT_WITH_ENTRY, pair, &compiled.entry, &compiled.main);
    return add_sites(plan, site, ROLE_EVENT, pair, NULL, &compiled.main);
}

static struct error *check_site_count(size_t count)
{
    const char *setting = getenv("BCC_PROBE_LIMIT");
    const size_t limit = (setting ? strtoul(setting, NULL, 10) : 0) ?: PLAN_MAX_SITES;

    if (count <= limit)
        return NULL;
    return error_new("that is %zu places to probe, and the limit is %zu; narrow it, or set BCC_PROBE_LIMIT",
                     count, limit);
}

struct error *plan_add_probes(struct plan *plan, const char *const *texts, size_t count, bool byte_lists)
{
    AUTO_VECTOR struct attachments found = {0};
    const struct probe *probe;

    for (size_t i = 0; i < count; i++)
        TRY(parse(plan, texts[i], (struct parse_options){.byte_lists = byte_lists}, &probe));
    VECTOR_FOR_EACH (parsed, &plan->probes)
        TRY(find_sites(plan, *parsed, &found));
    TRY(check_site_count(found.count));
    VECTOR_FOR_EACH (site, &found)
        TRY(add_compiled_site(plan, site, &found));
    text_append(&plan->warnings, text_string(&plan->user.warnings));
    return NULL;
}

static struct error *add_matches(struct plan *plan, const char *pattern, bool is_regex, enum site_role role)
{
    AUTO_VECTOR struct attachments found = {0};

    TRY(match_sites(plan, pattern, is_regex, role != ROLE_EVENT, &found));
    TRY(check_site_count(found.count));
    VECTOR_FOR_EACH (site, &found)
        TRY(add_sites(plan, site, role, 0, NULL, &(struct bytecode){0}));
    return NULL;
}

static struct error *finish_pattern(struct plan *plan, const char *pattern)
{
    if (!plan->sites.count)
        return error_new("no function that matches %s has an end that can be probed", pattern);
    text_append(&plan->warnings, text_string(&plan->user.warnings));
    text_clear(&plan->user.warnings);
    return NULL;
}

struct error *plan_add_pattern(struct plan *plan, const char *pattern, bool is_regex)
{
    return add_matches(plan, pattern, is_regex, ROLE_EVENT) ?: finish_pattern(plan, pattern);
}

struct error *plan_add_timed(struct plan *plan, const char *pattern, bool is_regex)
{
    AUTO_VECTOR struct attachments found = {0};
    const struct bytecode none = {0};
    const struct probe *probe;

    TRY(parse(plan, pattern, (struct parse_options){.is_pattern = true}, &probe));

    struct probe_spec *spec = &plan->probes.items[plan->probes.count - 1]->spec;
    if (spec->kind == PROBE_TRACEPOINT || spec->kind == PROBE_USDT)
        return error_usage("%s is no function; --between times from one such probe to another", pattern);
    spec->kind = PROBE_RETURN;
    spec->is_timed = true;
    TRY(match_probe(plan, probe, is_regex, &found));
    TRY(check_site_count(found.count));
    VECTOR_FOR_EACH (site, &found) {
        const size_t before = plan->sites.count;
        const char *name = site->is_optional ? demangle(site->name, &plan->names) : spec->title;

        TRY(add_sites(plan, site, ROLE_EVENT_WITH_ENTRY, plan->timed.count, &none, &none));
        if (plan->sites.count > before)
            TRY_ALLOC(VECTOR_PUSH(&plan->timed, name));
    }
    return finish_pattern(plan, pattern);
}

struct error *plan_add_between(struct plan *plan, const char *start, const char *end, bool is_regex)
{
    bool is_all_go = true;

    TRY(add_matches(plan, start, is_regex, ROLE_SAVE_ENTRY));

    const size_t starts = plan->sites.count;
    TRY(add_matches(plan, end, is_regex, ROLE_EVENT_WITH_ENTRY));
    if (!strcmp(start, end) || !starts || starts == plan->sites.count)
        return error_usage("--between takes two probes that are in different places");
    VECTOR_FOR_EACH (site, &plan->sites)
        is_all_go &= site->has_goroutine;
    VECTOR_FOR_EACH (site, &plan->sites) {
        site->is_unnested = true;
        site->has_goroutine = is_all_go;
    }

    const char *name = arena_printf(&plan->names, "%s..%s", plan->probes.items[0]->spec.title,
                                    plan->probes.items[1]->spec.title);
    TRY_ALLOC(name && VECTOR_PUSH(&plan->timed, name));
    return finish_pattern(plan, start);
}

static void describe_site(const struct attachment *site, const struct scope *scope, struct text *line)
{
    static const char letters[] = PROBE_KIND_LETTERS;
    const struct probe_spec *spec = &site->probe->spec;
    bool any = false;

    text_printf(line, "%c:", letters[spec->kind]);
    if (spec->kind != PROBE_TRACEPOINT)
        text_printf(line, "%s:", spec->library ?: "");
    text_printf(line, "%s%s%s", site->group ?: "", site->group ? ":" : "", site->name);
    VECTOR_FOR_EACH (binding, &scope->bindings) {
        if (!binding->is_declared)
            continue;
        text_append(line, any ? ", " : "(");
        type_describe(binding->type, binding->name, line);
        any = true;
    }
    text_append(line, any ? ")" : "");
}

static int by_name(const void *left, const void *right)
{
    const struct attachment *a = left, *b = right;

    return strcmp(a->group ?: "", b->group ?: "") ?: strcmp(a->name, b->name);
}

struct error *plan_list(struct plan *plan, const char *pattern, struct text *lines)
{
    AUTO_VECTOR struct attachments found = {0};

    TRY(match_sites(plan, pattern, false, false, &found));
    VECTOR_SORT(&found, by_name);
    VECTOR_FOR_EACH (site, &found) {
        SCOPED(scope) struct scope scope = {0};
        SCOPED(text) struct text line = {0};

        if (site > found.items && !by_name(site - 1, site))
            continue;
        TRY(make_scope(plan, site, true, &scope));
        describe_site(site, &scope, &line);
        text_append_escaped(lines, text_string(&line));
        text_append(lines, "\n");
    }
    TRY_ALLOC(!lines->failed);
    return NULL;
}

void plan_describe(const struct plan *plan, struct text *lines)
{
    static const char *const hooks[] = {[ATTACH_UPROBE] = "uprobe",
                                        [ATTACH_KPROBE] = "kprobe",
                                        [ATTACH_FENTRY] = "fentry",
                                        [ATTACH_TRACEPOINT] = "tracepoint"};

    for (size_t i = 0; i < plan->sites.count; i++) {
        const struct attachment *site = &plan->attachments.items[i];
        const struct probe_site *program = &plan->sites.items[i];

        text_printf(lines, "%s%s ", hooks[site->kind], site->is_return ? " on the return of" : "");
        text_append_escaped(lines, site->name);
        if (site->kind == ATTACH_UPROBE) {
            text_append(lines, " in ");
            text_append_escaped(lines, site->user.module->path);
            text_printf(lines, " at file offset 0x%" PRIx64, site->user.file_offset);
            if (site->user.skipped)
                text_printf(lines, ", moved by %" PRIu32 " bytes", site->user.skipped);
        }
        text_append(lines, "\n");
        if (program->instruction_count)
            bytecode_describe(&(struct bytecode){.items = plan->code.items + program->first_instruction,
                                                 .count = program->instruction_count},
                              lines);
    }
}
