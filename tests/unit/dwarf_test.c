/*
 * The symbolizer's names, lines and chains of inlined calls, held against llvm-symbolizer's.
 *
 * Every frame must have the same name, file and line, except as `enum outcome` explains. Each exception is
 * checked against the symbol table as nm shows it, or against where llvm-symbolizer says a function starts.
 */
#include "support.h"

#include <inttypes.h>

#include "base/arena.h"
#include "symbols/symbolizer.h"

#define SHAPES FIXTURES "/dwarf/shapes-"
#define SPLIT FIXTURES "/dwarf/dwo-"

enum outcome {
    SAME,
    /* The physical function has several symbols. We take the public one, and llvm-symbolizer the last. */
    OTHER_ALIAS,
    /*
     * No symbol's size covers the address: it is padding, or start-up code that has no sizes. We give no
     * name, where llvm-symbolizer stretches a sizeless symbol or the row of the instruction before.
     */
    OUTSIDE_FUNCTIONS,
    /*
     * gcc split a function and inlined one part back into the other, which it records as a call on the line
     * of the declaration. The source has no such call, so we give one frame, with the inner line.
     */
    REJOINED,
    /* An inlined function has the name in glibc's source, where llvm-symbolizer has its alias __GI_NAME. */
    SOURCE_NAME,
    OUTCOME_COUNT,
};

struct nm_symbol {
    uint64_t start, size;
    const char *name;
};

struct llvm_frame {
    struct symbol symbol;
    uint32_t declaration_line;
};

struct comparison {
    VECTOR(struct nm_symbol) symbols;
    VECTOR(struct llvm_frame) expected; /* for one address, innermost first */
    struct arena arena;
    size_t outcomes[OUTCOME_COUNT];
    size_t with_inlines, with_lines, deepest;
};

static void comparison_deinit(struct comparison *comparison)
{
    free(comparison->symbols.items);
    free(comparison->expected.items);
    arena_deinit(&comparison->arena);
}

/* Returns a line without its end, or "" after the last. */
static char *next_line(FILE *stream, struct arena *arena)
{
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    const ssize_t length = getline(&line, &capacity, stream);

    return length > 0 ? arena_copy(arena, line, (size_t)length - 1) : arena_string(arena, "");
}

static void read_symbols(struct comparison *comparison, const char *path)
{
    AUTO(pipe)
    FILE *nm = oracle("nm --quiet -S --defined-only %s | awk 'NF == 4 { print $1, $2, $4 }'", path);

    for (char *line; *(line = next_line(nm, &comparison->arena));) {
        struct nm_symbol symbol;

        symbol.start = strtoull(line, &line, 16);
        symbol.size = strtoull(line, &line, 16);
        line[strcspn(line, "@")] = '\0';
        symbol.name = line + 1;
        assert_true(VECTOR_PUSH(&comparison->symbols, symbol));
    }
}

/* Returns a symbol that covers the address and has that name, or any name if it is NULL. */
static const struct nm_symbol *covering(const struct comparison *comparison, uint64_t elf_address,
                                        const char *name)
{
    VECTOR_FOR_EACH (symbol, &comparison->symbols)
        if (elf_address - symbol->start < symbol->size && (!name || !strcmp(symbol->name, name)))
            return symbol;
    return NULL;
}

static const char *after(const char *line, const char *prefix)
{
    return strncmp(line, prefix, strlen(prefix)) != 0 ? NULL : line + strlen(prefix);
}

/* Each frame is a name and then indented fields. Line 0 is no line, and for that we give no file either. */
static void read_expected(struct comparison *comparison, FILE *llvm)
{
    struct llvm_frame frame = {0};
    const char *value;

    comparison->expected.count = 0;
    for (char *line; *(line = next_line(llvm, &comparison->arena));) {
        if (line[0] != ' ') {
            line[strcspn(line, "@")] = '\0'; /* a symbol's version is no part of its name */
            frame = (struct llvm_frame){.symbol.name = line};
        } else if ((value = after(line, "  Filename: "))) {
            frame.symbol.file = value;
        } else if ((value = after(line, "  Function start line: "))) {
            frame.declaration_line = (uint32_t)strtoul(value, NULL, 10);
        } else if ((value = after(line, "  Line: "))) {
            if (!(frame.symbol.line = (uint32_t)strtoul(value, NULL, 10)))
                frame.symbol.file = NULL;
            assert_true(VECTOR_PUSH(&comparison->expected, frame));
        }
    }
    assert_true(comparison->expected.count);
}

/* Merges frames that look rejoined until `wanted` are left. True if there were any. */
static bool merge_rejoined(struct comparison *comparison, size_t wanted)
{
    struct llvm_frame *frames = comparison->expected.items;
    const size_t before = comparison->expected.count;

    for (size_t i = before - 1; i > 0 && comparison->expected.count > wanted; i--) {
        struct llvm_frame *outer = &frames[i], *inner = outer - 1;
        const bool is_physical = i == comparison->expected.count - 1; /* and so named by a symbol table */

        if (outer->symbol.line != outer->declaration_line ||
            inner->declaration_line != outer->declaration_line ||
            (!is_physical && strcmp(inner->symbol.name, outer->symbol.name) != 0))
            continue;
        inner->symbol.name = outer->symbol.name;
        memmove(outer, outer + 1, (--comparison->expected.count - i) * sizeof(*outer));
    }
    return comparison->expected.count < before;
}

static void expect_same(uint64_t elf_address, const struct symbol *ours, const struct symbol *theirs,
                        bool by_name)
{
    if ((by_name && strcmp(ours->name, theirs->name) != 0) || ours->line != theirs->line ||
        strcmp(ours->file ?: "", theirs->file ?: "") != 0)
        fail_msg("at %#" PRIx64 ": %s at %s:%u should be %s at %s:%u", elf_address, ours->name,
                 ours->file ?: "?", ours->line, theirs->name, theirs->file ?: "?", theirs->line);
}

static enum outcome judge(struct comparison *comparison, uint64_t elf_address,
                          const struct named_frame *named)
{
    enum outcome outcome = merge_rejoined(comparison, named->inlined_count + 1) ? REJOINED : SAME;
    const struct symbol *physical = &comparison->expected.items[comparison->expected.count - 1].symbol;

    if (named->inlined_count != comparison->expected.count - 1)
        fail_msg("at %#" PRIx64 ": %zu inlined calls should be %zu", elf_address, named->inlined_count,
                 comparison->expected.count - 1);
    if (!named->is_named) {
        if (covering(comparison, elf_address, NULL) ||
            (!comparison->symbols.count && strcmp(physical->name, "??") != 0))
            fail_msg("at %#" PRIx64 ": no name should be %s", elf_address, physical->name);
        return strcmp(physical->name, "??") != 0 || physical->line ? OUTSIDE_FUNCTIONS : SAME;
    }
    for (size_t i = 0; i < named->inlined_count; i++) {
        struct symbol expected = comparison->expected.items[i].symbol;
        const char *source_name = after(expected.name, "__GI_");

        expected.name = source_name ?: expected.name;
        outcome = outcome ?: source_name ? SOURCE_NAME : SAME;
        expect_same(elf_address, &named->inlined[i], &expected, true);
    }

    const bool differs = strcmp(named->physical.name, physical->name) != 0;
    const struct nm_symbol *ours = differs ? covering(comparison, elf_address, named->physical.name) : NULL;
    const struct nm_symbol *theirs = ours ? covering(comparison, elf_address, physical->name) : NULL;
    const bool is_alias = theirs && ours->start == theirs->start;

    expect_same(elf_address, &named->physical, physical, !is_alias);
    return outcome ?: is_alias ? OTHER_ALIAS : SAME;
}

/* Names up to about twice `wanted` addresses, spread evenly over .text.
 * The other programs read `reference`. */
static void compare(struct comparison *comparison, const char *path, const char *reference, uint64_t wanted)
{
    const struct module module = module_for(path);
    AUTO(object) struct object *object = module.object;
    AUTO(locator) struct locator *locator = NULL;
    AUTO(symbolizer) struct symbolizer *symbolizer = NULL;
    GElf_Shdr text;

    assert_ok(locator_new(&(struct locator_options){0}, &locator));
    assert_ok(symbolizer_new(locator, (struct kernel_namer){0},
                             (struct naming_options){.inlines = true, .lines = true}, &symbolizer));
    assert_non_null(object_section_named(object, ".text", &text));
    read_symbols(comparison, reference);

    const uint64_t step = MAX(text.sh_size / wanted, 1), last = text.sh_addr + text.sh_size - 1;
    AUTO(pipe)
    FILE *llvm = oracle("seq %" PRIu64 " %" PRIu64 " %" PRIu64
                        " | llvm-symbolizer-19 --verbose --no-demangle --no-debuginfod -e %s",
                        text.sh_addr, step, last, reference);

    for (uint64_t elf_address = text.sh_addr; elf_address <= last; elf_address += step) {
        const struct frame frame = {
            .module = &module, .offset = elf_address - text.sh_addr + text.sh_offset, .kind = FRAME_FILE};
        const struct named_frame *named;
        uint32_t id;

        assert_ok(symbolizer_intern(symbolizer, &frame, &id));
        assert_ok(symbolizer_name(symbolizer, id, &named));
        read_expected(comparison, llvm);
        comparison->outcomes[judge(comparison, elf_address, named)]++;
        comparison->with_inlines += named->inlined_count > 0;
        comparison->with_lines += named->physical.line > 0;
        comparison->deepest = MAX(comparison->deepest, named->inlined_count);
    }
    print_message("# %s: %zu same, %zu by another alias, %zu outside functions, %zu rejoined, %zu by the "
                  "source's name; "
                  "%zu with inlined calls, up to %zu deep\n",
                  module.name, comparison->outcomes[SAME], comparison->outcomes[OTHER_ALIAS],
                  comparison->outcomes[OUTSIDE_FUNCTIONS], comparison->outcomes[REJOINED],
                  comparison->outcomes[SOURCE_NAME], comparison->with_inlines, comparison->deepest);
}

static void compare_large(const char *path, const char *reference)
{
    SCOPED(comparison) struct comparison comparison = {0};

    compare(&comparison, path, reference, 12000);
    assert_true(comparison.with_lines >= 10000);
    assert_true(comparison.with_inlines >= 2000);
}

/* Every byte of one build of `shapes`. */
static void compare_shapes(const char *path, const char *reference)
{
    SCOPED(comparison) struct comparison comparison = {0};

    compare(&comparison, path, reference ?: path, UINT64_MAX);
    assert_true(comparison.deepest >= 2); /* work > innermost */
}

TEST(libc_agrees_with_llvm_symbolizer)
{
    AUTO(object) struct object *libc = module_for(libc_path()).object;
    const struct build_id_text id = build_id_format(&libc->build_id);
    char debug_file[128];

    snprintf(debug_file, sizeof(debug_file), "/usr/lib/debug/.build-id/%.2s/%s.debug", id.hex, id.hex + 2);
    compare_large(libc_path(), debug_file);
}

TEST(templates_agree_with_llvm_symbolizer)
{
    compare_large(FIXTURES "/dwarf/templates", FIXTURES "/dwarf/templates");
}

TEST(each_format_of_gcc_is_read)
{
    compare_shapes(SHAPES "gcc4", NULL);
    compare_shapes(SHAPES "gcc5", NULL);
    compare_shapes(SHAPES "gcc64", NULL);
}

/* One unit of these is gcc's, so .debug_aranges is there and leaves the others out. */
TEST(units_of_clang_are_found_without_aranges)
{
    compare_shapes(SHAPES "clang4", NULL);
    compare_shapes(SHAPES "clang5", NULL);
}

TEST(origins_in_other_units_are_followed)
{
    compare_shapes(SHAPES "gcc-lto", NULL);
    compare_shapes(SHAPES "clang-lto", NULL);
}

TEST(compressed_sections_are_read)
{
    compare_shapes(SHAPES "zlib", SHAPES "gcc5");
    compare_shapes(SHAPES "zlib-gnu", SHAPES "gcc5");
    compare_shapes(SHAPES "zstd", SHAPES "gcc5");
}

TEST(dwarf_names_functions_and_cold_parts_that_have_no_symbol)
{
    compare_shapes(SHAPES "no-symtab", NULL);
}

/* llvm-symbolizer gets both of these wrong, so it reads a twin with the same code. */
TEST(a_discarded_function_claims_no_code)
{
    compare_shapes(SHAPES "dead-at-0", SHAPES "dead-away");
}

TEST(names_are_found_in_a_dwz_alternate)
{
    compare_shapes(SHAPES "dwz", SHAPES "gcc5");
    compare_shapes(SHAPES "sup", SHAPES "gcc5");
}

TEST(split_units_are_read)
{
    compare_shapes(SPLIT "gcc4/shapes", SPLIT "gcc4/whole");
    compare_shapes(SPLIT "gcc5/shapes", SPLIT "gcc5/whole");
    compare_shapes(SPLIT "clang4/shapes", SPLIT "clang4/whole");
    compare_shapes(SPLIT "clang5/shapes", SPLIT "clang5/whole");
}

RUN_TESTS(T(libc_agrees_with_llvm_symbolizer), T(templates_agree_with_llvm_symbolizer),
          T(each_format_of_gcc_is_read), T(units_of_clang_are_found_without_aranges),
          T(origins_in_other_units_are_followed), T(compressed_sections_are_read),
          T(dwarf_names_functions_and_cold_parts_that_have_no_symbol), T(a_discarded_function_claims_no_code),
          T(names_are_found_in_a_dwz_alternate), T(split_units_are_read))
