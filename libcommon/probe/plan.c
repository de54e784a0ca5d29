#include "probe/plan.h"

#include <inttypes.h>

#include "probe/sites/warnings.h"
#include "probe/types/btf_types.h"

struct error *plan_init(struct plan *plan, const struct user_context *context, struct locator *locator)
{
    struct type_source *types = btf_types_new();

    *plan = (struct plan){
        .kernel_types = types,
        .kernel = {.types = types, .tracefs = -1, .has_kprobes = kernel_has_kprobes()},
        .user = {.locator = locator, .context = context},
        .user_types.locator = locator,
    };
    return types ? NULL : error_no_memory();
}

void plan_deinit(struct plan *plan)
{
    if (!plan->kernel_types) /* plan_init() failed, or was never called */
        return;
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

static struct error *match_sites(struct plan *plan, const char *text, bool is_regex,
                                 struct attachments *found)
{
    SCOPED(pattern) struct pattern group = {0};
    SCOPED(pattern) struct pattern name = {0};
    AUTO_VECTOR struct user_sites sites = {0};
    const struct probe *probe;

    TRY(parse(plan, text, (struct parse_options){.is_pattern = true}, &probe));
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
    return probe_blame(probe, spec->name_span,
                       error_new("nothing matches %s; try a wider pattern with {prefix}trace --list", text));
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
    };

    VECTOR_FOR_EACH (instruction, code)
        TRY_ALLOC(VECTOR_PUSH(&plan->code, *instruction));
    TRY_ALLOC(VECTOR_PUSH(&plan->sites, site) && VECTOR_PUSH(&plan->attachments, *attachment));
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
    if (!compiled.needs_entry)
        return add_site(plan, site, ROLE_EVENT, pair, &compiled.main);

    struct attachment entry = *site;
    entry.is_return = false;
    entry.tracepoint_id = site->entry_tracepoint_id;
    plan->has_entries = true;
    TRY(add_site(plan, &entry, ROLE_SAVE_ENTRY, pair, &compiled.entry));
    return add_site(plan, site, ROLE_EVENT_WITH_ENTRY, pair, &compiled.main);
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

struct error *plan_add_pattern(struct plan *plan, const char *pattern, bool is_regex)
{
    AUTO_VECTOR struct attachments found = {0};

    TRY(match_sites(plan, pattern, is_regex, &found));
    TRY(check_site_count(found.count));
    VECTOR_FOR_EACH (site, &found)
        TRY(add_site(plan, site, ROLE_EVENT, 0, &(struct bytecode){0}));
    text_append(&plan->warnings, text_string(&plan->user.warnings));
    return NULL;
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

    TRY(match_sites(plan, pattern, false, &found));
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
        }
        text_append(lines, "\n");
        if (program->instruction_count)
            bytecode_describe(&(struct bytecode){.items = plan->code.items + program->first_instruction,
                                                 .count = program->instruction_count},
                              lines);
    }
}
