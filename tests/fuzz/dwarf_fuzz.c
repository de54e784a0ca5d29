/* DWARF, as it names frames and as it gives a probe its parameters and types. */
#include "base/file.h"
#include "probe/compile/compiler.h"
#include "probe/compile/site_scopes.h"
#include "targets.h"

static bool name_frames(const struct subject *subject, const struct address_list *addresses)
{
    const struct naming_options options = {.inlines = true, .lines = true, .demangle = true};
    AUTO(symbolizer) struct symbolizer *symbolizer = NULL;
    bool has_lines = false;

    require_ok(symbolizer_new(subject->locator, (struct kernel_namer){0}, options, &symbolizer));
    VECTOR_FOR_EACH (address, addresses) {
        struct frame frame = {.module = &subject->module, .kind = FRAME_FILE};
        const struct named_frame *named;
        uint32_t id;

        object_file_offset(subject->module.object, *address, &frame.offset);
        require_ok(symbolizer_intern(symbolizer, &frame, &id));
        require_ok(symbolizer_name(symbolizer, id, &named));
        for (size_t i = 0; i <= named->inlined_count; i++) {
            const struct symbol *symbol = i ? &named->inlined[i - 1] : &named->physical;

            REQUIRE(symbol->name);
            touch(symbol->name);
            touch(symbol->file);
            has_lines |= symbol->line > 0;
        }
    }
    return has_lines;
}

/* The members are those of the records in tests/fixtures/scopes. */
static void use_parameter(const struct scope *scope, const char *name)
{
    static const char *const uses[][2] = {{"", ""},
                                          {"sizeof(*", ")"},
                                          {"", "->high"},
                                          {"", "[1].grid[2][1]"},
                                          {"((order_t *)", ")->hidden->second"},
                                          {"MOOD_HIGH + ", ""}};

    for (size_t i = 0; i < ARRAY_SIZE(uses); i++) {
        AUTO(probe) struct probe *probe = NULL;
        SCOPED(compiled) struct compiled compiled = {0};
        SCOPED(text) struct text text = {0};

        text_printf(&text, "a:f \"%%lx\", %s%s%s", uses[i][0], name, uses[i][1]);
        if (succeeded(probe_parse(text_string(&text), (struct parse_options){0}, &probe)))
            error_free(probe_compile(probe, scope, &compiled));
    }
}

static void bind_parameters(const struct subject *subject, const struct address_list *addresses)
{
    SCOPED(user_types) struct user_types types = {.locator = subject->locator};

    for (size_t i = 0; i < addresses->count; i += 2) {
        SCOPED(scope) struct scope scope = {.is_return = i % 4};
        const struct user_site site = {.module = &subject->module,
                                       .name = "f",
                                       .elf_address = addresses->items[i],
                                       .function_start = addresses->items[i - i % 3],
                                       .is_at_entry = i % 3 == 0};

        if (!succeeded(scope_for_user_site(&scope, &site, &types, true)) || !site.is_at_entry)
            continue;
        VECTOR_FOR_EACH (binding, &scope.bindings) {
            if (binding->is_declared) {
                use_parameter(&scope, binding->name);
                break;
            }
        }
    }
}

/* Supplies `part`, which may pass for a .dwo, .dwp or supplementary file, to a program that finds no other.
 */
static bool name_frames_with(const struct object *part, const char *program)
{
    const struct descriptor_path path = descriptor_path(part->fd);
    SCOPED(subject)
    struct subject subject = {.module = {.path = "/nonexistent/shapes", .name = "shapes", .root = -1}};
    AUTO_VECTOR struct address_list addresses = {0};
    const struct locator_options options = {.supplied = {.items = (const char *[]){path.text}, .count = 1}};

    require_ok(object_from_fd(file_open_regular_in_root(-1, program), &subject.module.object));
    require_ok(locator_new(&options, &subject.locator));
    pick_addresses(subject.module.object, &addresses);
    return name_frames(&subject, &addresses);
}

static bool name_frames_of_programs(const struct object *part)
{
    static const char *const programs[] = {
        FIXTURES "/dwarf/dwo-gcc4/shapes",   FIXTURES "/dwarf/dwo-gcc5/shapes",
        FIXTURES "/dwarf/dwo-clang4/shapes", FIXTURES "/dwarf/dwo-clang5/shapes",
        FIXTURES "/dwarf/shapes-sup",
    };
    bool has_lines = false;

    for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
        has_lines |= name_frames_with(part, programs[i]);
    return has_lines;
}

bool fuzz_dwarf(struct bytes input)
{
    SCOPED(subject) struct subject subject;
    AUTO_VECTOR struct address_list addresses = {0};

    /* There it finds the file that dwz made. */
    if (!subject_init(&subject, input, FIXTURES "/scopes/input"))
        return false;
    if (subject.module.object->header.e_type == ET_REL)
        return name_frames_of_programs(subject.module.object);
    pick_addresses(subject.module.object, &addresses);
    bind_parameters(&subject, &addresses);
    return name_frames(&subject, &addresses);
}
