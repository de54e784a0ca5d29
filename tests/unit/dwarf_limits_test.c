/* What the DWARF source leaves unread, and what it and the demangler do with bad input. */
#include "support.h"

#include "dwarf/sections.h"
#include "symbols/demangle.h"
#include "symbols/source.h"

#define SHAPES FIXTURES "/dwarf/shapes-"

/* Asks about every seventh byte of .text, and returns how many lie in inlined calls. */
static size_t count_inlined(struct object *object, bool with_lines)
{
    const struct module module = {.path = "", .name = "shapes", .object = object, .root = -1};
    AUTO(locator) struct locator *locator = NULL;
    AUTO_VECTOR struct source_lines lines = {0};
    GElf_Shdr text;
    size_t count = 0;

    assert_ok(locator_new(&(struct locator_options){0}, &locator));
    assert_non_null(object_section_named(object, ".text", &text));

    void *source = dwarf_source.open(locator, &module);
    if (!source)
        return 0;
    for (uint64_t at = text.sh_addr; at < text.sh_addr + text.sh_size; at += 7, lines.count = 0) {
        struct function function;

        if (dwarf_source.find_function(source, at, &function))
            assert_true(strlen(function.name) && function.start <= at);
        count += dwarf_source.find_lines(source, at, with_lines, &lines) && lines.count > 1;
    }
    dwarf_source.close(source);
    return count;
}

static bool is_still_compressed(const struct object *object, const char *name)
{
    GElf_Shdr header;

    assert_non_null(object_section_named(object, name, &header));
    return header.sh_flags & SHF_COMPRESSED;
}

TEST(only_the_sections_in_use_are_decompressed)
{
    AUTO(object) struct object *object = module_for(SHAPES "zlib").object;

    assert_true(count_inlined(object, false));
    assert_false(is_still_compressed(object, ".debug_info"));
    assert_true(is_still_compressed(object, ".debug_line"));
    assert_true(count_inlined(object, true));
    assert_false(is_still_compressed(object, ".debug_line"));
    assert_true(is_still_compressed(object, ".debug_loclists"));
}

static Dwarf *whole_dwarf(const struct object *object)
{
    return object_dwarf_begin(
        object, (const char *[]){"info", "abbrev", "line", "str", "line_str", "loclists", NULL});
}

TEST(the_whole_of_dwarf_is_still_there_after_naming)
{
    AUTO(object) struct object *object = module_for(SHAPES "zlib").object;
    Dwarf_Lines *lines;
    Dwarf_Die unit;
    Dwarf_CU *next;
    size_t count;

    assert_true(count_inlined(object, false));

    Dwarf *dwarf = whole_dwarf(object);
    assert_int_equal(dwarf_get_units(dwarf, NULL, &next, NULL, NULL, &unit, NULL), 0);
    assert_int_equal(dwarf_getsrclines(&unit, &lines, &count), 0);
    assert_false(is_still_compressed(object, ".debug_loclists"));
    dwarf_end(dwarf);
}

TEST(libdw_does_not_open_an_alternate_by_itself)
{
    AUTO(object) struct object *object = module_for(SHAPES "dwz").object;
    Dwarf *dwarf = whole_dwarf(object);

    assert_non_null(dwarf);
    assert_null(dwarf_getalt(dwarf));
    dwarf_end(dwarf);
}

/* Returns a copy of `original` with some bytes replaced, `offset` bytes into a section. */
static struct object *patched(const struct object *original, const char *section, uint64_t offset,
                              struct bytes patch)
{
    const struct bytes image = object_range(original, 0, (uint64_t)original->status.st_size);
    SCOPED(arena) struct arena arena = {0};
    uint8_t *copy = arena_copy(&arena, image.data, image.size);
    struct object *object;
    GElf_Shdr header;

    assert_non_null(object_section_named(original, section, &header));
    memcpy(copy + header.sh_offset + offset % (header.sh_size - patch.size + 1), patch.data, patch.size);
    assert_ok(object_from_bytes((struct bytes){copy, image.size}, &object));
    return object;
}

TEST(a_section_that_claims_too_much_is_refused)
{
    AUTO(object) struct object *zlib = module_for(SHAPES "zlib").object;
    AUTO(object) struct object *gnu = module_for(SHAPES "zlib-gnu").object;
    const uint64_t size = OBJECT_MAX_READ_SIZE + 1, big_endian = __builtin_bswap64(size);
    AUTO(object)
    struct object *first = patched(zlib, ".debug_info", offsetof(Elf64_Chdr, ch_size),
                                   (struct bytes){(const uint8_t *)&size, 8});
    AUTO(object)
    struct object *second = patched(gnu, ".zdebug_info", 4, (struct bytes){(const uint8_t *)&big_endian, 8});

    assert_int_equal(count_inlined(first, true), 0);
    assert_int_equal(count_inlined(second, true), 0);
}

TEST(a_damaged_zstd_section_is_tried_once)
{
    AUTO(object) struct object *zstd = module_for(SHAPES "zstd").object;
    AUTO(object)
    struct object *damaged =
        patched(zstd, ".debug_info", sizeof(Elf64_Chdr), (struct bytes){(const uint8_t *)"junk", 4});

    assert_true(count_inlined(zstd, true));
    assert_int_equal(count_inlined(damaged, true), 0);
    assert_null(object_section_named(damaged, ".debug_info", NULL));
}

/* The sanitizers are the judges here. */
TEST(random_damage_is_survived)
{
    static const char *const paths[] = {SHAPES "gcc4", SHAPES "gcc5", SHAPES "clang5"};
    static const char *const sections[] = {".debug_info", ".debug_abbrev",  ".debug_line",
                                           ".debug_str",  ".debug_aranges", ".debug_rnglists"};
    uint64_t seed = 1;

    for (size_t i = 0; i < 900; i++) {
        AUTO(object) struct object *original = module_for(paths[i % ARRAY_SIZE(paths)]).object;
        const uint64_t noise = next_random(&seed);
        const struct bytes patch = {(const uint8_t *)&noise, 1 + next_random(&seed) % 4};
        const char *section = sections[next_random(&seed) % ARRAY_SIZE(sections)];
        AUTO(object) struct object *object = patched(original, section, next_random(&seed), patch);

        count_inlined(object, true);
    }
}

/* Each name comes twice, first behind an X that hides it from c++filt. */
TEST(cxx_names_are_those_of_cxxfilt)
{
    SCOPED(arena) struct arena arena = {0};
    AUTO(pipe)
    FILE *names =
        oracle("nm -j %s/dwarf/templates | sed '/@/d; s/.*/X&\\n&/' | c++filt --no-verbose", FIXTURES);
    static char mangled[1 << 15], expected[1 << 15];
    size_t count = 0;

    for (; fgets(mangled, sizeof(mangled), names) && fgets(expected, sizeof(expected), names); count++) {
        mangled[strcspn(mangled, "\n")] = expected[strcspn(expected, "\n")] = '\0';
        assert_string_equal(demangle(mangled + 1, &arena), expected);
    }
    assert_true(count > 50);
}

TEST(other_names_stay_as_they_are)
{
    static const char *const names[] = {
        "", "_", "i", "main", "_Z", "_Rb_tree", "_Zero", "main.(*T).Run", "_GLOBAL__I_a"};
    SCOPED(arena) struct arena arena = {0};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        assert_ptr_equal(demangle(names[i], &arena), names[i]);
}

TEST(a_name_that_explodes_stays_mangled)
{
    SCOPED(arena) struct arena arena = {0};
    const char *name = "_Z1f1AIiiE"; /* f(A<int, int>); each further parameter is A<the last, the last> */

    for (const char *last = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *last; last++) {
        name = arena_printf(&arena, "%sS_IS%c_S%c_E", name, *last, *last);
        if (*last == '0')
            assert_string_equal(demangle(name, &arena), "f(A<int, int>, A<A<int, int>, A<int, int> >)");
    }
    assert_ptr_equal(demangle(name, &arena), name);
}

TEST(a_rust_name_with_endless_lifetimes_stays_mangled)
{
    SCOPED(arena) struct arena arena = {0};
    const char *endless = "_RNvMIC1aFGzzzzzzzzz_EuEu1f";

    assert_ptr_equal(demangle(endless, &arena), endless);
    assert_string_equal(demangle("_RNvCs1DGzzzzzzzz_3app10CFGBuilder", &arena), "app::CFGBuilder");
}

TEST(a_parameter_pack_that_explodes_stays_mangled)
{
    SCOPED(arena) struct arena arena = {0};
    const char *pattern = "S_IiiE"; /* A<int, int>; each further level is A<the last, the last> */

    for (const char *last = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *last; last++)
        pattern = arena_printf(&arena, "S_I%sS%c_E", pattern, *last);

    const char *name = arena_printf(&arena, "_Z1fDp1A%s", pattern + strlen("S_"));
    assert_ptr_equal(demangle(name, &arena), name);
    assert_string_equal(demangle("_Z1fIJicEEvDpT_", &arena), "void f<int, char>(int, char)");
}

RUN_TESTS(T(a_parameter_pack_that_explodes_stays_mangled), T(only_the_sections_in_use_are_decompressed),
          T(the_whole_of_dwarf_is_still_there_after_naming), T(libdw_does_not_open_an_alternate_by_itself),
          T(a_section_that_claims_too_much_is_refused), T(a_damaged_zstd_section_is_tried_once),
          T(random_damage_is_survived), T(cxx_names_are_those_of_cxxfilt), T(other_names_stay_as_they_are),
          T(a_name_that_explodes_stays_mangled), T(a_rust_name_with_endless_lifetimes_stays_mangled))
