/* DWARF, as it names frames and as it gives a probe its parameters and types. */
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

bool fuzz_dwarf(struct bytes input)
{
    SCOPED(subject) struct subject subject;
    AUTO_VECTOR struct address_list addresses = {0};

    /* There it finds the file that dwz made. */
    if (!subject_init(&subject, input, FIXTURES "/scopes/input"))
        return false;
    pick_addresses(subject.module.object, &addresses);
    bind_parameters(&subject, &addresses);
    return name_frames(&subject, &addresses);
}
