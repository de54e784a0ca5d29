#include "probe/sites/exits.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "elf/code_segments.h"
#include "elf/elf_symbols.h"
#include "elf/load_list.h"
#include "probe/sites/mapped_sites.h"
#include "probe/sites/name_filter.h"
#include "probe/sites/placement.h"
#include "probe/sites/warnings.h"
#include "process/launch.h"
#include "unwind/cfi.h"

enum {
    MAX_BODIES = 16, /* a function, its cold part, and those that it ends by jumping to */
};

/* One that leaves a function's body, or goes to the start of it. */
struct jump {
    uint64_t from; /* ELF addresses */
    uint64_t to;
    bool is_conditional;
};

NAMED_VECTOR(jumps, struct jump);

static void forget_module(struct exit_finder *finder)
{
    go_table_free(TAKE(finder->go));
    free(finder->ranges.items);
    finder->ranges = (struct function_ranges){0};
}

void exit_finder_deinit(struct exit_finder *finder)
{
    forget_module(finder);
    decoder_free(finder->decoder);
}

/* Whether it can bring in code that is not known yet. After an exec, only a library's probes remain. */
static bool loads_code(const struct object *object, bool heeds_exec)
{
    static const char *const execs[] = {"execl",  "execle",  "execlp",   "execv",  "execve",
                                        "execvp", "execvpe", "execveat", "fexecve"};
    struct elf_symbol symbol;

    for (size_t i = 0; heeds_exec && i < ARRAY_SIZE(execs); i++)
        if (elf_imports(object, execs[i]))
            return true;
    return elf_imports(object, "dlopen") || elf_imports(object, "dlmopen") ||
           (!*object_loader(object) && !*object_soname(object) &&
            elf_symbol_named(object, "dlopen", true, &symbol));
}

/* True also if it cannot be told. */
static bool program_may_unwind(struct load_environment environment, const char *program, bool heeds_exec)
{
    SCOPED(load_list) struct load_list list = {0};

    error_free(load_list_init(&list, environment, program));
    VECTOR_FOR_EACH (loaded, &list.files)
        if (object_leaves_calls_midway(loaded->object) || loads_code(loaded->object, heeds_exec))
            return true;
    return !list.files.count;
}

/* Finds one that came with dlopen() too. */
static bool maps_unwinder(int proc, uint32_t pid)
{
    char line[PATH_MAX];
    bool is_found = false;

    snprintf(line, sizeof(line), "%" PRIu32 "/maps", pid);
    AUTO_CLOSE int fd = openat(proc, line, O_RDONLY | O_CLOEXEC);
    FILE *maps = fd < 0 ? NULL : fdopen(fd, "r");
    if (!maps)
        return true;
    take_fd(&fd);
    while (!is_found && fgets(line, sizeof(line), maps))
        is_found = strstr(line, "/libgcc_s") || strstr(line, "/libunwind");
    fclose(maps);
    return is_found;
}

static bool process_may_unwind(int proc, uint32_t pid, bool heeds_exec)
{
    SCOPED(launch) struct launch launch = {0};
    char path[32];

    snprintf(path, sizeof(path), "%" PRIu32 "/root", pid);
    AUTO_CLOSE int root = openat(proc, path, O_PATH | O_CLOEXEC);
    AUTO(error) struct error *error = launch_of_process(&launch, proc, pid);
    return error || maps_unwinder(proc, pid) ||
           program_may_unwind((struct load_environment){root, launch.preload, launch.library_path},
                              launch.program, heeds_exec);
}

/* An exception also passes through C, from a callback. Any program may come to use a library. */
static bool users_may_unwind(const struct user_context *context, const struct module *module)
{
    /* The C library can be run too, but has a soname. */
    const bool is_library = *object_soname(module->object) || !object_is_program(module->object);

    VECTOR_FOR_EACH (pid, &context->pids)
        if (process_may_unwind(context->proc, *pid, is_library))
            return true;
    if (context->is_fixed && context->pids.count)
        return false;
    return is_library || program_may_unwind((struct load_environment){.root = -1}, module->path, false);
}

/* Adds the function that holds `elf_address`, if anything says where that ends. */
static struct error *add_body(struct exit_finder *finder, uint64_t elf_address,
                              struct function_ranges *bodies)
{
    struct go_function function;

    VECTOR_FOR_EACH (body, bodies)
        if (elf_address >= body->start && elf_address < body->end)
            return NULL;
    if (finder->go && go_table_find(finder->go, elf_address, &function)) {
        TRY_ALLOC(VECTOR_PUSH(bodies, (struct function_range){function.start, function.end}));
        return NULL;
    }
    if (!finder->ranges.count)
        TRY(function_ranges_read(finder->module->object, &finder->ranges));

    const struct function_range *range = function_ranges_find(&finder->ranges, elf_address);
    TRY_ALLOC(!range || VECTOR_PUSH(bodies, *range));
    return NULL;
}

/* Returns the site at `elf_address`, which is added if need be. NULL if memory runs out. */
static struct user_site *site_at(const struct user_site *entry, uint64_t elf_address,
                                 struct user_sites *sites)
{
    struct user_site site = *entry;

    VECTOR_FOR_EACH (known, sites)
        if (known->elf_address == elf_address)
            return known;
    site.elf_address = elf_address;
    /* It has just been read from there. */
    (void)object_file_offset(site.module->object, elf_address, &site.file_offset);
    site.first_bytes = bytes_at_site(&site);
    return VECTOR_PUSH(sites, site) ? &sites->items[sites->count - 1] : NULL;
}

static bool can_be_probed(const struct object *object, uint64_t elf_address)
{
    uint8_t buffer[ARCH_LONGEST_INSTRUCTION];
    const struct bytes code = {buffer, object_read(object, elf_address, buffer, sizeof(buffer))};

    return code.size && !instruction_confuses_uprobes(code) && !stepping_hazard(code);
}

/* Whether there is no frame yet, as at a function's start. A cold part, which nothing calls, has one. */
static bool may_be_called(const struct object *object, uint64_t elf_address)
{
    SCOPED(cfi) struct cfi cfi = cfi_from_eh_frame(object);
    SCOPED(arena) struct arena arena = {0};
    const struct rule *rule = cfi_rule(&cfi, elf_address, &arena);

    return !rule || (rule->cfa.base == REGISTER_SP && rule->cfa.offset == ARCH_POPPED_BY_RETURN);
}

/* Otherwise it is a cold part. */
static bool is_tail_called(const struct function_range *body, const struct jumps *jumps)
{
    bool is_found = false;

    VECTOR_FOR_EACH (jump, jumps) {
        if (jump->to == body->start && jump->is_conditional)
            return false;
        is_found |= jump->to == body->start && (jump->from < body->start || jump->from >= body->end);
    }
    return is_found;
}

static struct error *add_tail_calls(const struct user_site *entry, uint64_t target, const struct jumps *jumps,
                                    struct user_sites *sites)
{
    struct user_site *site;

    TRY_ALLOC(site = site_at(entry, target, sites));
    site->is_tail_target = true;
    VECTOR_FOR_EACH (jump, jumps) {
        if (jump->to != target)
            continue;
        TRY_ALLOC(site = site_at(entry, jump->from, sites));
        site->is_tail_jump = true;
    }
    return NULL;
}

/* Appends the return instructions of `body` to `exits`; if `is_timed`, also the jumps to follow. */
/*
 * Hand-written code may have data among its instructions, which a probe would change. This finds those that
 * the body's start leads to; or none, if a table of jumps or a cold part may lead to more.
 */
static struct error *find_reached(struct decoder *decoder, const struct object *object,
                                  struct function_range body, struct map *reached)
{
    AUTO_VECTOR VECTOR(uint64_t) due = { 0 };
    uint8_t code[ARCH_LONGEST_INSTRUCTION];
    struct instruction instruction;

    TRY_ALLOC(VECTOR_PUSH(&due, body.start));
    while (due.count) {
        const uint64_t at = due.items[--due.count];

        if (at < body.start || at >= body.end || map_get(reached, at))
            continue;

        const struct bytes bytes = {code, object_read(object, at, code, sizeof(code))};
        if (!decoder_decode(decoder, bytes, at, &instruction) || instruction.kind == INSTRUCTION_DEAD_END ||
            (instruction.kind == INSTRUCTION_BRANCH &&
             (uint64_t)instruction.operand - body.start >= body.end - body.start)) {
            map_deinit(reached);
            *reached = (struct map){0};
            break;
        }

        const bool jumps = instruction.kind == INSTRUCTION_JUMP || instruction.kind == INSTRUCTION_BRANCH;
        const bool goes_on = instruction.kind != INSTRUCTION_JUMP && instruction.kind != INSTRUCTION_RETURN &&
                             instruction.kind != INSTRUCTION_JUMP_VIA_SLOT;
        TRY_ALLOC(map_put(reached, at, reached) &&
                  VECTOR_PUSH(&due, jumps ? (uint64_t)instruction.operand : at) &&
                  VECTOR_PUSH(&due, goes_on ? at + instruction.size : at));
    }
    return NULL;
}

/* Unless `reached` is empty, it has all the instructions. */
static struct error *scan_body(struct decoder *decoder, const struct map *reached,
                               const struct user_site *entry, struct function_range body, bool is_timed,
                               struct user_sites *exits, struct jumps *jumps)
{
    uint8_t code[ARCH_LONGEST_INSTRUCTION];
    struct instruction instruction = {0};

    for (uint64_t at = body.start; at < body.end; at += instruction.size) {
        instruction.size = 1;
        if (reached->count && !map_get(reached, at))
            continue;

        const size_t size = object_read(entry->module->object, at, code, sizeof(code));
        if (!decoder_decode(decoder, (struct bytes){code, size}, at, &instruction))
            return error_new("cannot decode all of %s to find its return instructions", entry->name);
        /* Two probes on one instruction run in no known order. */
        if (instruction.kind == INSTRUCTION_RETURN && is_timed && at == entry->elf_address)
            return error_new("%s does nothing but return", entry->name);
        if (instruction.kind == INSTRUCTION_RETURN) {
            struct user_site *site = site_at(entry, at, exits);

            TRY_ALLOC(site);
            site->is_exit = true;
        }

        const struct jump jump = {at, (uint64_t)instruction.operand, instruction.kind == INSTRUCTION_BRANCH};
        if (!is_timed || (jump.to > body.start && jump.to < body.end))
            continue;
        /* A probe cannot tell whether a branch is taken, so neither a tail call by one from a direct call. */
        if (jump.is_conditional
                ? !may_be_called(entry->module->object, jump.to)
                : instruction.kind == INSTRUCTION_JUMP && can_be_probed(entry->module->object, jump.to))
            TRY_ALLOC(VECTOR_PUSH(jumps, jump));
    }
    return NULL;
}

static struct error *scan(struct exit_finder *finder, const struct user_site *entry, bool is_timed,
                          struct user_sites *exits)
{
    AUTO_VECTOR struct function_ranges bodies = {0};
    AUTO_VECTOR struct jumps jumps = {0};

    if (entry->function_size)
        TRY_ALLOC(
            VECTOR_PUSH(&bodies, (struct function_range){entry->function_start,
                                                         entry->function_start + entry->function_size}));
    TRY(add_body(finder, entry->function_start, &bodies));
    for (size_t i = 0, followed = 0; i < MIN(bodies.count, MAX_BODIES); i++) {
        SCOPED(map) struct map reached = {0};

        /* Nothing in the code leads to an exception's handler, nor to all of a cold part. */
        if (!finder->is_hazardous && !entry->is_go && (!i || is_tail_called(&bodies.items[i], &jumps)))
            TRY(find_reached(finder->decoder, entry->module->object, bodies.items[i], &reached));
        TRY(scan_body(finder->decoder, &reached, entry, bodies.items[i], is_timed, exits, &jumps));
        for (; followed < jumps.count; followed++)
            TRY(add_body(finder, jumps.items[followed].to, &bodies));
    }
    if (!exits->count)
        return error_new("%s has no return instruction", entry->name);
    for (size_t i = 1; i < MIN(bodies.count, MAX_BODIES); i++)
        if (is_tail_called(&bodies.items[i], &jumps))
            TRY(add_tail_calls(entry, bodies.items[i].start, &jumps, exits));
    return NULL;
}

struct error *exits_find(struct exit_finder *finder, const struct user_site *entry, bool is_timed,
                         struct user_sites *exits)
{
    if (!entry->is_go && !is_timed)
        return NULL;
    if (finder->module != entry->module) {
        forget_module(finder);
        finder->module = entry->module;
        finder->go = go_table_new(entry->module->object);
        finder->is_hazardous = object_leaves_calls_midway(entry->module->object);
        finder->users_may_unwind = users_may_unwind(finder->context, entry->module);
    }

    const bool is_needed = entry->is_go || finder->is_hazardous || symbol_is_mangled(entry->name);
    if (!is_needed && !finder->users_may_unwind)
        return NULL;
    if (!finder->decoder)
        TRY(decoder_new(&finder->decoder));

    struct error *error = scan(finder, entry, is_timed, exits);
    return error ? error_advise(error, "a return probe could break the program, so probe a caller") : NULL;
}
