#include "store/publish.h"

#include <errno.h>

#include "base/file.h"
#include "dwarf/sections.h"
#include "elf/code_segments.h"
#include "runtimes/go/pclntab.h"
#include "store/extract.h"

static struct error *put_if_better(const struct publishing *publishing, const struct symbol_inputs *inputs,
                                   const char *id, struct publication *publication, bool *is_done)
{
    SCOPED(text) struct text metadata = {0};
    AUTO_CLOSE int symbols = -1;
    struct entry_state before;

    TRY(publishing->store->query(publishing->store, id, &before));

    const bool is_better = !before.exists || publication->rank > before.rank;
    const bool adds_program =
        publishing->options.whole && object_has_code(inputs->program) && (is_better || !before.has_program);
    publication->rank_before = before.rank;
    publication->outcome = !before.exists          ? PUBLISH_ADDED
                           : is_better             ? PUBLISH_REPLACED
                           : adds_program          ? PUBLISH_ADDED_PROGRAM
                           : before.lacks_metadata ? PUBLISH_ADDED_METADATA
                                                   : PUBLISH_NOT_BETTER;
    *is_done = publication->outcome == PUBLISH_NOT_BETTER || publishing->options.dry_run;
    if (*is_done)
        return NULL;
    if (is_better && (symbols = file_open_scratch()) < 0)
        return error_errno(errno, "cannot make a temporary file");
    if (is_better)
        TRY(extract_symbols(inputs, symbols));
    entry_describe(inputs->program, path_base_name(publication->path),
                   (struct entry_state){.rank = MAX(publication->rank, before.rank),
                                        .has_program = adds_program || before.has_program},
                   &metadata);
    TRY_ALLOC(!metadata.failed);
    return publishing->store->put(
        publishing->store, id, before,
        &(struct entry_files){symbols, adds_program ? inputs->program->fd : -1, text_string(&metadata)},
        is_done);
}

static struct error *publish_inputs(const struct publishing *publishing, const struct symbol_inputs *inputs,
                                    const char *path, bool *has_entry)
{
    const struct publish_options *options = &publishing->options;
    const struct identity identity = object_identity(inputs->program);
    const struct build_id id = identity_store_id(&identity);
    struct publication publication = {
        .path = path, .key = identity_key(&identity), .rank = rank_of_inputs(inputs)};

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

    if (link.id.size && !alternate)
        return error_new("part of its DWARF is in %s, which was not found, so inlined functions will lack "
                         "names; give it with -s",
                         link.path);
    return alternate ? publish_inputs(publishing, &(struct symbol_inputs){alternate, alternate, false},
                                      alternate->path ?: link.path, &(bool){false})
                     : NULL;
}

struct error *publish_module(const struct publishing *publishing, const struct module *module)
{
    struct symbol_inputs inputs = {module->object, module->object,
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

    struct error *error = publish_inputs(publishing, &inputs, module->path, &has_entry);
    if (!error && has_entry)
        error = publish_alternate(publishing, module, inputs.symbols);
    locator_forget(publishing->locator, module);
    return error ? error_context(error, "%s", module->path) : NULL;
}
