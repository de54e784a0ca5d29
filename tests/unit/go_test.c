/* Go's function table, against the Go runtime's own reading of it and against LLVM's reading of the DWARF. */
#include "runtimes/go/pclntab.h"
#include "runtimes/runtime.h"
#include "support.h"

enum {
    ENOUGH_ADDRESSES = 10000,
};

static const char *const links[] = {"plain", "pie", "cgo", "cgo-pie"};

/* The result is valid until the next call. `make test-go-versions` sets the variable. */
static const char *fixture(const char *link, const char *suffix)
{
    static char path[PATH_MAX];
    const char *folder = getenv("GO_FIXTURES");

    snprintf(path, sizeof(path), "%s/%s%s", folder ? folder : FIXTURES "/go", link, suffix);
    return path;
}

static struct object *open_fixture(const char *link, const char *suffix)
{
    struct object *object = NULL;

    assert_ok(object_open(fixture(link, suffix), &object));
    return object;
}

/* Returns the bytes of a file, to be changed. */
static uint8_t *copy_of(const struct object *object)
{
    uint8_t *copy = malloc((size_t)object->status.st_size);

    assert_true(copy && file_read_at(object->fd, copy, (size_t)object->status.st_size, 0));
    return copy;
}

static struct object *object_like(const struct object *original, const uint8_t *bytes)
{
    struct object *object = NULL;

    assert_ok(object_from_bytes((struct bytes){bytes, (size_t)original->status.st_size}, &object));
    return object;
}

/*
 * The runtime prints the type arguments of a generic function as "[...]", and DWARF spells them its own way.
 * A symbol table has a full stop for each middle dot.
 */
static void assert_same_name(const char *ours, const char *theirs, uint64_t elf_address)
{
    static const char middle_dot[] = "\xc2\xb7";

    for (const char *a = ours, *b = theirs; (*a || *b) && (*a != '[' || *b != '['); a++, b++) {
        if (*b == '.' && !strncmp(a, middle_dot, strlen(middle_dot))) {
            a++;
        } else if (*a != *b) {
            fail_msg("%#lx is in %s, not %s", elf_address, theirs, ours);
            return;
        }
    }
}

static void assert_agrees_with_runtime(const struct object *object, const char *link)
{
    AUTO(go_table) struct go_table *table = go_table_new(object);
    AUTO(pipe) FILE *pipe = oracle("%s addresses", fixture(link, ""));
    size_t compared = 0, inlined = 0;

    assert_non_null(table);
    for (char row[4096], *rest; (rest = fgets(row, sizeof(row), pipe));) {
        const uint64_t elf_address = strtoull(strsep(&rest, "\t"), NULL, 0);
        const uint64_t start = strtoull(strsep(&rest, "\t"), NULL, 0);
        const long line = strtol(strsep(&rest, "\t"), NULL, 0);
        const char *file = strsep(&rest, "\t"), *name = strsep(&rest, "\n");
        struct go_function function;
        struct go_place place;

        /* The runtime gives padding to the function before it, with no line. We give it to none. */
        if (!go_table_find(table, elf_address, &function)) {
            assert_true(line <= 0);
            continue;
        }
        assert_int_equal(function.start, start);
        assert_true(go_table_place(table, &function, elf_address, &place));
        /* Before Go 1.20, the runtime takes the first name in the table, at offset 0, for none. */
        if (*name)
            assert_same_name(place.function, name, elf_address);
        assert_int_equal(place.line, line);
        assert_string_equal(place.file, file);
        compared++;
        inlined += place.is_inlined;
    }
    assert_true(compared >= ENOUGH_ADDRESSES && inlined >= ENOUGH_ADDRESSES / 10);
}

static void assert_each_link_agrees(const char *suffix)
{
    for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
        AUTO(object) struct object *object = open_fixture(links[i], suffix);

        assert_agrees_with_runtime(object, links[i]);
    }
}

TEST(names_and_lines_of_stripped_programs_are_the_runtimes)
{
    assert_each_link_agrees("-stripped");
}

TEST(the_table_is_found_without_section_headers)
{
    assert_each_link_agrees("-bare");
}

/* As lld leaves them. */
TEST(pointers_may_be_only_in_relocations)
{
    AUTO(object) struct object *original = open_fixture("cgo-pie", "-bare");
    AUTO_FREE uint8_t *bytes = copy_of(original);
    AUTO(pipe) FILE *pipe = oracle("readelf -rW %s | grep _RELATIVE", fixture("cgo-pie", ""));
    uint64_t file_offset;

    for (char row[256]; fgets(row, sizeof(row), pipe);)
        if (object_file_offset(original, strtoull(row, NULL, 16), &file_offset))
            memset(bytes + file_offset, 0, GO_WORD);

    AUTO(object) struct object *object = object_like(original, bytes);
    assert_agrees_with_runtime(object, "cgo-pie");
}

TEST(a_stripped_plugin_has_the_functions_that_it_exports)
{
    AUTO(object) struct object *object = open_fixture("plugin", ".so");
    AUTO(go_table) struct go_table *table = go_table_new(object);
    AUTO(pipe) FILE *pipe = oracle("nm -D %s | grep -E ' T fixture[.][a-z]*$'", fixture("plugin", ".so"));
    struct go_function function;
    size_t compared = 0;

    assert_non_null(table);
    for (char row[1024], *rest; fgets(row, sizeof(row), pipe); compared++) {
        assert_true(go_table_find(table, strtoull(row, &rest, 16), &function));
        rest += strlen(" T ");
        assert_string_equal(function.name, strsep(&rest, "\n"));
    }
    assert_true(compared >= 10);
}

/* Go 1.27 has three more words before `rodata` and `gofunc`, and is otherwise laid out as 1.26. */
TEST(new_fields_in_moduledata_never_give_a_wrong_base_and_from_go_1_26_cost_nothing)
{
    enum {
        ADDED = 3 * GO_WORD
    };
    AUTO(object) struct object *original = open_fixture("plain", "-stripped");
    AUTO(go_table) struct go_table *before = go_table_new(original);
    AUTO_FREE uint8_t *bytes = copy_of(original);
    AUTO(pipe) FILE *pipe = oracle("nm %s | grep ' runtime.firstmoduledata$'", fixture("plain", ""));
    const size_t rodata = (go_table_image(before)->offsets->module_data ?: 304U) - GO_WORD;
    uint64_t module = 0;
    char row[128];

    assert_true(fgets(row, sizeof(row), pipe) &&
                object_file_offset(original, strtoull(row, NULL, 16), &module));
    memmove(bytes + module + rodata + ADDED, bytes + module + rodata, GO_MODULE_SIZE - rodata - ADDED);
    memcpy(bytes + module + rodata, (uint64_t[]){0x1000, 0x2000, 0x3000}, ADDED);

    AUTO(object) struct object *object = object_like(original, bytes);
    AUTO(go_table) struct go_table *after = go_table_new(object);
    if (object_section_named(original, ".go.module", NULL))
        assert_agrees_with_runtime(object, "plain");
    else
        assert_int_equal(go_table_image(after)->data, 0);
}

/* The assembler aligns jumps to 32 bytes with a no-op, which in DWARF may have the line before its own. */
static bool is_in_alignment(const struct object *object, uint64_t elf_address)
{
    const uint64_t boundary = align_up(elf_address + 1, 32);
    uint8_t code[9]; /* the longest no-op */

    return boundary - elf_address <= sizeof(code) &&
           object_read(object, boundary - sizeof(code), code, sizeof(code)) == sizeof(code) &&
           (code[sizeof(code) - 1] == 0x90 || memmem(code, sizeof(code), "\x0f\x1f", 2));
}

/* Reads LLVM's frames for one address: a line with the function, then one with FILE:LINE:COLUMN. */
static void assert_chain_is_llvms(FILE *pipe, const struct object *object, uint64_t elf_address,
                                  const struct source_lines *lines)
{
    char name[4096], place[4096];
    size_t depth = 0;

    for (; fgets(name, sizeof(name), pipe) && *name != '\n'; depth++) {
        assert_non_null(fgets(place, sizeof(place), pipe));
        if (!lines)
            continue;
        if (depth >= lines->count)
            fail_msg("%#lx is also in %s", elf_address, name);

        /* LLVM names the physical function from the symbol table, which marks Go's older convention. */
        char *suffix = strstr(name, ".abi0\n");
        *(suffix ? suffix : strchr(name, '\n')) = '\0';
        assert_same_name(lines->items[depth].function, name, elf_address);

        const long line = strtol(strchr(place, ':') + 1, NULL, 10);
        if (line != lines->items[depth].line && (depth || !is_in_alignment(object, elf_address)))
            fail_msg("%#lx is at %s, not line %u", elf_address, place, lines->items[depth].line);
    }
    if (lines && depth != lines->count)
        fail_msg("%#lx is in %zu functions, not %zu", elf_address, depth, lines->count);
}

TEST(inline_chains_are_those_in_the_dwarf)
{
    AUTO(object) struct object *object = open_fixture("plain", "-stripped");
    AUTO(go_table) struct go_table *table = go_table_new(object);
    AUTO_VECTOR struct source_lines lines = {0};
    const char *twin = fixture("plain", "");
    AUTO(pipe)
    FILE *pipe = oracle("%s addresses | cut -f 1 | llvm-symbolizer-19 --addresses --obj %s", twin, twin);
    size_t compared = 0, nested = 0;

    for (char row[64]; fgets(row, sizeof(row), pipe);) {
        const uint64_t elf_address = strtoull(row, NULL, 0);

        lines.count = 0;

        /*
         * What is not found is padding, as the runtime confirms above. And for the wrappers that the compiler
         * makes up, its DWARF has no inlined calls, and in newer releases no lines.
         */
        const bool comparable = go_runtime.symbols->find_lines(table, elf_address, true, &lines) &&
                                strcmp(lines.items[lines.count - 1].file, "<autogenerated>") != 0;
        assert_chain_is_llvms(pipe, object, elf_address, comparable ? &lines : NULL);
        compared += comparable;
        nested += comparable && lines.count > 2;
    }
    assert_true(compared >= ENOUGH_ADDRESSES && nested >= 100);
}

TEST(functions_have_the_bounds_of_their_symbols_and_c_is_left_out)
{
    AUTO(object) struct object *object = open_fixture("cgo", "-bare");
    AUTO(go_table) struct go_table *table = go_table_new(object);
    AUTO(pipe)
    FILE *pipe = oracle("nm -S %s | grep -E ' [Tt] (main[.]|c_|_start|x_cgo)'", fixture("cgo", ""));
    size_t in_go = 0, in_c = 0, listed = 0;
    struct go_function function;

    for (char row[1024], *rest; fgets(row, sizeof(row), pipe);) {
        const uint64_t start = strtoull(row, &rest, 16), size = strtoull(rest, NULL, 16);
        const bool is_go = strstr(row, " main.");

        assert_int_equal(go_table_find(table, start, &function), is_go);
        if (is_go)
            assert_true(function.start == start && function.end == start + size);
        in_go += is_go;
        in_c += !is_go;
    }
    for (size_t i = 0; i < go_table_function_count(table); i++)
        listed += go_table_function(table, i, &function) && !strncmp(function.name, "main.", strlen("main."));
    assert_true(in_go >= 10 && in_c >= 5);
    assert_int_equal(listed, in_go);
}

TEST(arguments_are_in_registers_after_go_1_16)
{
    AUTO(object) struct object *object = open_fixture("plain", "-stripped");
    AUTO(go_table) struct go_table *table = go_table_new(object);
    AUTO(pipe) FILE *pipe = oracle("go version %s", fixture("plain", ""));
    char row[PATH_MAX];

    assert_non_null(fgets(row, sizeof(row), pipe));
    assert_int_equal(go_table_has_register_arguments(table), !strstr(row, ": go1.16"));
}

TEST(a_c_library_is_not_go)
{
    AUTO(object) struct object *object = module_for(libc_path()).object;

    assert_false(object_is_go(object));
    assert_null(go_table_new(object));
}

/* Returns how many functions could be read. */
static size_t ask_everything(const struct object *object)
{
    AUTO(go_table) struct go_table *table = go_table_new(object);
    AUTO_VECTOR struct source_lines lines = {0};
    struct go_function function;
    size_t count = 0;

    for (size_t i = 0; table && i < go_table_function_count(table); i++) {
        uint32_t size;

        if (!go_table_function(table, i, &function))
            continue;
        assert_true(function.start < function.end && strlen(function.name));

        const uint64_t middle = function.start + (function.end - function.start) / 2;
        go_table_frame_size(table, &function, middle, &size);
        go_runtime.symbols->find_lines(table, middle, true, &lines);
        count++;
    }
    return count;
}

TEST(damage_costs_only_what_it_touches)
{
    AUTO(object) struct object *original = open_fixture("plain", "-stripped");
    const size_t all = ask_everything(original);
    uint64_t seed = 1;
    GElf_Shdr section;

    assert_non_null(object_section_named(original, ".gopclntab", &section));
    for (int round = 0; round < 60; round++) {
        AUTO_FREE uint8_t *bytes = copy_of(original);
        const bool in_header = round % 3 == 0, is_light = round % 3 == 1;
        const uint64_t reach = in_header ? GO_HEADER_SIZE : section.sh_size - GO_HEADER_SIZE;
        uint8_t *first = bytes + section.sh_offset + (in_header ? 0 : GO_HEADER_SIZE);

        for (int left = in_header ? 1 : is_light ? 10 : 20000; left > 0; left--)
            first[next_random(&seed) % reach] = (uint8_t)next_random(&seed);
        if (round % 2)
            memset(bytes + offsetof(Elf64_Ehdr, e_shoff), 0, sizeof(Elf64_Off));
        if (round % 2)
            memset(bytes + offsetof(Elf64_Ehdr, e_shnum), 0, 2 * sizeof(Elf64_Half));

        AUTO(object) struct object *object = object_like(original, bytes);
        const size_t count = ask_everything(object);
        assert_true(!is_light || count > all * 9 / 10);
    }
}

RUN_TESTS(T(a_stripped_plugin_has_the_functions_that_it_exports),
          T(new_fields_in_moduledata_never_give_a_wrong_base_and_from_go_1_26_cost_nothing),
          T(names_and_lines_of_stripped_programs_are_the_runtimes),
          T(the_table_is_found_without_section_headers), T(pointers_may_be_only_in_relocations),
          T(inline_chains_are_those_in_the_dwarf),
          T(functions_have_the_bounds_of_their_symbols_and_c_is_left_out),
          T(arguments_are_in_registers_after_go_1_16), T(a_c_library_is_not_go),
          T(damage_costs_only_what_it_touches))
