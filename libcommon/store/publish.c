#include "store/publish.h"

#include <errno.h>

#include "base/file.h"
#include "dwarf/file.h"
#include "dwarf/sections.h"
#include "elf/code_segments.h"
#include "elf/debug_sup.h"
#include "runtimes/go/pclntab.h"
#include "store/extract.h"
#include "symbols/dwarf_source.h"
#include "symbols/split_files.h"

void publication_describe_split_problem(const struct publication *publication, struct text *line)
{
    text_append_escaped(line, publication->path);
    text_append(line, " lacks inlined frames: ");
    text_append_escaped(line, publication->split_problem);
}

static enum publish_outcome outcome_over(struct entry_state before, enum symbol_rank rank,
                                         uint64_t split_units, bool with_program)
{
    if (!before.exists)
        return PUBLISH_ADDED;
    if (rank > before.rank)
        return PUBLISH_REPLACED;
    if (rank == before.rank && split_units > before.split_units)
        return PUBLISH_ADDED_SPLIT_UNITS;
    if (with_program && !before.has_program)
        return PUBLISH_ADDED_PROGRAM;
    return before.lacks_metadata ? PUBLISH_ADDED_METADATA : PUBLISH_NOT_BETTER;
}

static struct error *put_if_better(const struct publishing *publishing, const struct symbol_inputs *inputs,
                                   const char *id, struct publication *publication, bool *is_done)
{
    SCOPED(text) struct text metadata = {0};
    AUTO_CLOSE int symbols = -1;
    struct entry_state before;

    TRY(publishing->store->query(publishing->store, id, &before));

    const bool with_program = publishing->options.whole && object_has_code(inputs->program);
    publication->outcome = outcome_over(before, publication->rank, inputs->split_units, with_program);

    const bool is_better = publication->outcome <= PUBLISH_ADDED_SPLIT_UNITS;
    const bool adds_program = with_program && (is_better || !before.has_program);
    publication->rank_before = before.rank;
    if (before.split_units > inputs->split_units)
        publication->split_problem = NULL; /* the store has more of them than we do */
    *is_done = publication->outcome == PUBLISH_NOT_BETTER || publishing->options.dry_run;
    if (*is_done)
        return NULL;
    if (is_better && (symbols = file_open_scratch()) < 0)
        return error_errno(errno, "cannot make a temporary file");
    if (is_better)
        TRY(extract_symbols(inputs, symbols));
    entry_describe(inputs->program, path_base_name(publication->path),
                   (struct entry_state){.rank = MAX(publication->rank, before.rank),
                                        .split_units = is_better ? inputs->split_units : before.split_units,
                                        .has_program = adds_program || before.has_program},
                   &metadata);
    TRY_ALLOC(!metadata.failed);
    return publishing->store->put(
        publishing->store, id, before,
        &(struct entry_files){symbols, adds_program ? inputs->program->fd : -1, text_string(&metadata)},
        is_done);
}

static struct error *publish_inputs(const struct publishing *publishing, const struct symbol_inputs *inputs,
                                    const char *path, const char *split_problem, bool *has_entry)
{
    const struct publish_options *options = &publishing->options;
    const struct identity identity = object_identity(inputs->program);
    const struct build_id id = identity_store_id(&identity);
    struct publication publication = {.path = path,
                                      .key = identity_key(&identity),
                                      .rank = rank_of_inputs(inputs),
                                      .split_problem = split_problem};

    /* No recording can have the hash of a debug file. */
    const bool is_orphan = identity.has_hash && !object_has_code(inputs->program) &&
                           !object_note(inputs->program, OWN_NOTE_OWNER, NOTE_ORIGINAL_HASH).size;

    publication.lacks_go_table =
        publication.rank < RANK_GOPCLNTAB && rank_of_file(inputs->program, true) == RANK_GOPCLNTAB;
    *has_entry = id.size && !is_orphan &&
                 (options->whole || publication.rank >= (options->dynamic_symbols ? RANK_DYNAMIC_SYMBOL_TABLE
                                                                                  : RANK_SYMBOL_TABLE));
    publication.outcome = is_orphan                    ? PUBLISH_NEEDS_PROGRAM
                          : publication.lacks_go_table ? PUBLISH_NEEDS_GO_TABLE
                          : publication.rank           ? PUBLISH_NEEDS_DYNAMIC_SYMBOLS
                                                       : PUBLISH_NO_SYMBOLS;

    /* Retries if another writer came first. Entries only improve, so that ends. */
    for (bool is_done = !*has_entry; !is_done;)
        TRY(put_if_better(publishing, inputs, build_id_format(&id).hex, &publication, &is_done));
    if (publishing->tell)
        publishing->tell(publishing->context, &publication);
    return NULL;
}

static struct error *publish_alternate(const struct publishing *publishing, const struct module *module,
                                       const struct object *referrer)
{
    const struct dwarf_altlink link = object_dwarf_altlink(referrer);
    const struct object *alternate = locator_alternate(publishing->locator, module, referrer);

    if (link.id.size && !alternate && !*object_debug_sup(referrer).path)
        return error_new("part of its DWARF is in %s, which was not found, so inlined functions will lack "
                         "names; give it with -s",
                         link.path);
    return alternate ? publish_inputs(publishing,
                                      &(struct symbol_inputs){.program = alternate, .symbols = alternate},
                                      alternate->path ?: link.path, NULL, &(bool){false})
                     : NULL;
}

static struct error *bundle_split_units(struct split_files *files, struct symbol_inputs *inputs)
{
    AUTO_VECTOR struct split_list units = {0};
    SCOPED(dwarf_file) struct dwarf_file file = {0};

    /* A skeleton's addresses are in .debug_addr, which spares most other files the unpacking. */
    if (!object_has_debug_part(files->object, "addr") || !dwarf_file_init(&file, files->object))
        return NULL;
    VECTOR_FOR_EACH (unit, &file.own.entries.units) {
        struct split_unit split;
        struct die root;

        if (!die_of_unit(unit, &root) || !skeleton_dwo_name(&root))
            continue;
        if (split_files_find(files, &root, &split))
            TRY_ALLOC(VECTOR_PUSH(&units, split.sections));
    }
    if (!units.count)
        return NULL;
    VECTOR_SORT_BY(&units, dwo_id);
    inputs->split_bundle = split_bundle_make(&units, &files->arena);
    if (inputs->split_bundle.size)
        inputs->split_units = units.count;
    else
        files->problem = SPLIT_TOO_LARGE;
    return NULL;
}

/* The file that .debug_sup names may be missing, as split DWARF may. That of .gnu_debugaltlink may not. */
static const char *supplement_problem(struct split_files *files)
{
    const char *path = object_debug_sup(files->object).path;

    return *path && !locator_alternate(files->locator, files->module, files->object)
               ? arena_printf(&files->arena, MISSING_ALTERNATE, path)
               : NULL;
}

struct error *publish_module(const struct publishing *publishing, const struct module *module)
{
    struct symbol_inputs inputs = {.program = module->object,
                                   .symbols = module->object,
                                   .with_go_table =
                                       publishing->options.go_table || publishing->options.whole};
    enum symbol_rank best = rank_of_file(module->object, false);
    const struct object *file;
    bool has_entry = false;

    for (size_t i = 0; best < RANK_DEBUG_INFO && (file = locator_local_file(publishing->locator, module, i));
         i++) {
        const enum symbol_rank rank = rank_of_file(file, false);

        inputs.symbols = rank > best ? file : inputs.symbols;
        best = MAX(best, rank);
    }

    SCOPED(split_files)
    struct split_files split = {.locator = publishing->locator, .module = module, .object = inputs.symbols};
    struct error *error = bundle_split_units(&split, &inputs);

    if (!error)
        error = publish_inputs(publishing, &inputs, module->path, split.problem ?: supplement_problem(&split),
                               &has_entry);
    if (!error && has_entry)
        error = publish_alternate(publishing, module, inputs.symbols);
    locator_forget(publishing->locator, module);
    return error ? error_context(error, "%s", module->path) : NULL;
}
