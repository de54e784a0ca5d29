#include "support.h"

#include "elf/code_segments.h"
#include "elf/identity.h"

static const char *const kinds[] = {
    "pie", "no-pie", "static", "packed", "segments", "gold", "lld", "lld-no-pie", "lld-segments",
};

static const char *const forms[] = {"full", "stripped", "debug", "eu-debug"};

static struct object *open_app(const char *kind, const char *form)
{
    char path[sizeof(FIXTURES) + 64];
    struct object *object;

    snprintf(path, sizeof(path), FIXTURES "/apps/%s.%s", kind, form);
    assert_ok(object_open(path, &object));
    return object;
}

/* Checks both ends of each executable segment that readelf shows in `program`. Returns how many there are. */
static size_t expect_segments_of_readelf(const struct object *object, const char *program)
{
    AUTO(pipe) FILE *expected = oracle("readelf -lW %s | awk '/LOAD.* E / { print $2, $3, $5 }'", program);
    size_t count = 0;

    for (char line[128], *rest; fgets(line, sizeof(line), expected); count++) {
        const uint64_t file_offset = strtoull(line, &rest, 16), start = strtoull(rest, &rest, 16);
        const uint64_t size = strtoull(rest, NULL, 16);
        uint64_t elf_address;

        assert_true(object_code_address(object, file_offset, &elf_address));
        assert_int_equal(elf_address, start);
        assert_true(object_code_address(object, file_offset + size - 1, &elf_address));
        assert_int_equal(elf_address, start + size - 1);
    }
    return count;
}

TEST(every_form_of_a_program_gives_the_addresses_that_readelf_shows)
{
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        AUTO(object) struct object *program = open_app(kinds[i], "full");

        for (size_t j = 0; j < ARRAY_SIZE(forms); j++) {
            AUTO(object) struct object *object = open_app(kinds[i], forms[j]);

            assert_int_equal(expect_segments_of_readelf(object, program->path),
                             strstr(kinds[i], "segments") ? 2 : 1);
        }
    }
}

TEST(a_debug_file_gives_an_address_only_where_its_program_has_code)
{
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        AUTO(object) struct object *program = open_app(kinds[i], "stripped");
        AUTO(object) struct object *debug_file = open_app(kinds[i], "debug");

        for (uint64_t file_offset = 0; file_offset < (uint64_t)program->status.st_size + 8192;
             file_offset += 61) {
            uint64_t expected = 0, actual = 0;

            assert_int_equal(object_code_address(debug_file, file_offset, &actual),
                             object_code_address(program, file_offset, &expected));
            assert_int_equal(actual, expected);
        }
    }
}

TEST(code_after_zeros_of_unknown_length_gets_no_address)
{
    AUTO(object) struct object *program = open_app("segments", "full");
    AUTO(object) struct object *debug_file = open_app("segments", "debug");
    uint64_t file_offset, elf_address;

    assert_true(object_file_offset(program, 0x800000, &file_offset));
    VECTOR_FOR_EACH (segment, &debug_file->segments)
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W))
            segment->p_memsz += 8192;
    assert_false(object_code_address(debug_file, file_offset, &elf_address));
}

TEST(only_debug_files_lack_code)
{
    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        AUTO(object) struct object *object = open_app("pie", forms[i]);

        assert_int_equal(object_has_code(object), !strstr(forms[i], "debug"));
    }
}

static bool are_same(const char *kind, const char *form, const char *other_kind, const char *other_form)
{
    AUTO(object) struct object *one = open_app(kind, form);
    AUTO(object) struct object *other = open_app(other_kind, other_form);

    assert_int_equal(object_is_same_program(one, other), object_is_same_program(other, one));
    return object_is_same_program(one, other);
}

TEST(all_forms_of_a_program_are_the_same_program)
{
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        for (size_t j = 0; j < ARRAY_SIZE(forms); j++)
            for (size_t k = 0; k <= j; k++)
                assert_true(are_same(kinds[i], forms[j], kinds[i], forms[k]));
}

TEST(programs_with_one_build_id_are_told_apart_by_segments_code_or_symbols)
{
    assert_false(are_same("original", "stripped", "stranger", "debug"));
    assert_false(are_same("original", "stripped", "twin", "stripped"));
    assert_false(are_same("original", "stripped", "far-twin", "stripped"));
    assert_false(are_same("original", "full", "twin", "debug"));
    assert_false(are_same("original", "eu-debug", "twin", "debug"));
}

TEST(an_id_matches_itself_padded_by_the_kernel)
{
    static const char *const sizes[] = {"id-8", "id-12", "id-16", "id-zeros", "pie"};

    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        AUTO(object) struct object *object = open_app(sizes[i], "debug");
        struct build_id padded = build_id_from_padded(object->build_id.bytes);

        assert_true(build_id_matches(&padded, &object->build_id));
        padded.bytes[BUILD_ID_MAX_SIZE - 1] ^= 1;
        assert_false(build_id_matches(&padded, &object->build_id));
    }
}

TEST(a_file_with_no_id_is_known_by_the_hash_that_sha256sum_gives)
{
    AUTO(object) struct object *object = open_app("no-id", "full");
    AUTO(object) struct object *stripped = open_app("no-id", "stripped");
    AUTO(pipe)
    FILE *expected = oracle(
        "f=%s; { head -c 4096 $f; tail -c 4096 $f; perl -e 'print pack \"Q>\", -s shift' $f; } | sha256sum",
        object->path);
    const struct identity identity = object_identity(object), other = object_identity(stripped);
    char hex[128];

    assert_non_null(fgets(hex, sizeof(hex), expected));
    hex[(size_t)2 * CONTENT_HASH_SIZE] = '\0';
    assert_non_null(strstr(identity_format(&identity).text, hex));
    assert_true(identity_matches(&identity, &identity));
    assert_false(identity_matches(&identity, &other));
}

TEST(identities_match_if_they_share_an_id_and_differ_in_none)
{
    const struct build_id gnu = {{1, 2, 3, 4, 5, 6, 7, 8}, 8};
    const struct identity both = {.gnu = gnu, .go = "a/b"};

    assert_true(identity_matches(&both, &(struct identity){.gnu = gnu}));
    assert_true(identity_matches(&both, &(struct identity){.go = "a/b"}));
    assert_false(identity_matches(&both, &(struct identity){.gnu = gnu, .go = "a/c"}));
    assert_false(identity_matches(&(struct identity){0}, &(struct identity){0}));
}

RUN_TESTS(T(every_form_of_a_program_gives_the_addresses_that_readelf_shows),
          T(a_debug_file_gives_an_address_only_where_its_program_has_code),
          T(code_after_zeros_of_unknown_length_gets_no_address), T(only_debug_files_lack_code),
          T(all_forms_of_a_program_are_the_same_program),
          T(programs_with_one_build_id_are_told_apart_by_segments_code_or_symbols),
          T(an_id_matches_itself_padded_by_the_kernel),
          T(a_file_with_no_id_is_known_by_the_hash_that_sha256sum_gives),
          T(identities_match_if_they_share_an_id_and_differ_in_none))
