/* An ELF file's headers, notes, identity and symbols, and the extraction of those for a store. */
#include <sys/mman.h>

#include "elf/code_segments.h"
#include "elf/elf_symbols.h"
#include "elf/load_list.h"
#include "elf/notes.h"
#include "labels/label_tls.h"
#include "probe/compile/site_scopes.h"
#include "runtimes/python/interpreter.h"
#include "store/extract.h"
#include "symbols/module_symbols.h"
#include "targets.h"

static void read_identity(const struct object *object)
{
    const struct identity identity = object_identity(object);
    const struct identity_text key = identity_key(&identity);
    struct identity read_back;

    touch(identity_format(&identity).text);
    if (key.text[0]) {
        REQUIRE(identity_from_key((struct bytes){(const uint8_t *)key.text, strlen(key.text)}, &read_back));
        REQUIRE(!strcmp(identity_key(&read_back).text, key.text));
    }
}

static void read_usdt_notes(const struct subject *subject)
{
    SCOPED(user_types) struct user_types types = {.locator = subject->locator};
    struct usdt_iterator notes = usdt_notes(subject->module.object);

    for (struct usdt_note note; usdt_notes_next(&notes, &note);) {
        SCOPED(scope) struct scope scope = {0};
        const struct user_site site = {.module = &subject->module,
                                       .name = note.name,
                                       .elf_address = note.address,
                                       .provider = note.provider,
                                       .arguments = note.arguments};

        require_ok(scope_for_user_site(&scope, &site, &types, false));
    }
}

static void study_runtimes(const struct object *object)
{
    SCOPED(text) struct text warnings = {0};
    const struct label_tls label_tls = label_tls_detect(object, "input", &warnings);

    label_tls_apply(&label_tls, 0x10000, &(struct process_info){0});
    python_detect(object, "input", &warnings);
    python_evaluator_find(&(struct evaluator){0}, object);
    touch(object_soname(object));
}

static void find_functions(const struct subject *subject)
{
    AUTO(module_symbols)
    struct module_symbols *symbols = module_symbols_new(subject->locator, &subject->module);
    AUTO_VECTOR struct address_list addresses = {0};

    pick_addresses(subject->module.object, &addresses);
    VECTOR_FOR_EACH (address, &addresses) {
        struct function function;
        uint64_t found;

        if (module_symbols_function(symbols, *address, false, &function)) {
            SCOPED(text) struct text name = {0};

            touch(function.name);
            module_symbols_special_name(symbols, &function, true, &name);
        }
        return_site_at(subject->module.object, *address);
        module_symbols_return_site(symbols, *address);
        module_symbols_function_start(symbols, *address, &found);
        object_code_address(subject->module.object, *address, &found);
    }
}

static void extract(const struct object *object)
{
    AUTO_CLOSE int fd = memfd_create("extracted", MFD_CLOEXEC);
    AUTO(object) struct object *extracted = NULL;
    SCOPED(text) struct text metadata = {0};
    const struct entry_state state = {.exists = true, .rank = rank_of_file(object, true)};

    entry_describe(object, "input", state, &metadata);
    require_printable(text_string(&metadata), metadata.chars.count);
    if (succeeded(extract_symbols(
            &(struct symbol_inputs){.program = object, .symbols = object, .with_go_table = true}, fd)) &&
        succeeded(object_from_fd(take_fd(&fd), &extracted)))
        object_is_same_program(object, extracted);
}

bool fuzz_elf(struct bytes input)
{
    SCOPED(subject) struct subject subject;
    uint64_t bias;

    if (!subject_init(&subject, input, FIXTURES "/input"))
        return false;

    const struct object *object = subject.module.object;
    object_is_truncated(object);
    object_load_bias(object, 0x1000, 0x7000, &bias);
    object_is_same_program(object, object);
    read_identity(object);
    read_usdt_notes(&subject);
    study_runtimes(object);
    find_functions(&subject);
    extract(object);
    return true;
}
