#include "support.h"

#include <fcntl.h>
#include <time.h>

#include "base/clock.h"
#include "base/protobuf.h"
#include "formats/output.h"
#include "sample/label_table.h"

#define READER(literal) reader_at((struct bytes){(const uint8_t *)(literal), sizeof(literal) - 1}, 0)

TEST(protobuf_is_written_as_its_specification_shows)
{
    static const char expected[] =
        "\x1a\x03\x08\x96\x01\x12\x07testing\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";
    SCOPED(text) struct text message = {0};
    SCOPED(text) struct text inner = {0};

    protobuf_put_number(&inner, 1, 150);
    protobuf_put_message(&message, 3, &inner);
    protobuf_put_bytes(&message, 2, "testing", 7);
    protobuf_put_number(&message, 1, 0);
    protobuf_put_number(&message, 1, UINT64_MAX);
    assert_int_equal(message.chars.count, strlen(expected));
    assert_memory_equal(message.chars.items, expected, strlen(expected));
    assert_int_equal(inner.chars.count, 0);
}

TEST(protobuf_fields_of_each_wire_type_are_read)
{
    struct reader reader = READER("\x08\x96\x01\x11\2\0\0\0\0\0\0\0\x1d\3\0\0\0\x22\2hi");
    const uint64_t values[] = {150, 2, 3, 0};
    struct protobuf_field field;

    for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
        assert_true(protobuf_next(&reader, &field));
        assert_int_equal(field.number, i + 1);
        assert_int_equal(field.value, values[i]);
    }
    assert_memory_equal(field.bytes.data, "hi", 2);
    assert_false(protobuf_next(&reader, &field) || reader.failed);
}

TEST(damaged_protobuf_fails_its_reader)
{
    struct reader readers[] = {READER("\x08"), READER("\x08\x96"), READER("\x12\3hi"), READER("\x0b"),
                               READER("\x12\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")};

    for (size_t i = 0; i < ARRAY_SIZE(readers); i++) {
        assert_false(protobuf_next(&readers[i], &(struct protobuf_field){0}));
        assert_true(readers[i].failed);
    }
}

static struct label_number number(struct label_table *table, struct label first, struct label second,
                                  enum label_room room)
{
    struct label_number result;

    assert_ok(label_table_number(
        table, &(struct label_list){.items = (struct label[]){first, second}, .count = 2}, room, &result));
    return result;
}

static struct label_number request(struct label_table *table, const char *tenant, int id,
                                   enum label_room room)
{
    char text[16];

    snprintf(text, sizeof(text), "%d", id);
    return number(table, (struct label){"tenant", tenant}, (struct label){"trace_id", text}, room);
}

static void assert_values(const struct label_table *table, struct label_number number, const char *first,
                          const char *second)
{
    size_t count;
    const struct label *labels = label_table_list(table, number.id, &count);

    assert_int_equal(count, 2);
    assert_string_equal(labels[0].value, first);
    assert_string_equal(labels[1].value, second);
}

TEST(a_flood_of_ids_is_folded_and_tenants_are_not)
{
    SCOPED(label_table) struct label_table table = {0};

    for (int id = 0; id < 2 * LABEL_TABLE_MAX_STRINGS; id++)
        assert_int_equal(request(&table, "acme", id, ROOM_FOR_ALL).was_folded,
                         id >= LABEL_TABLE_MAX_STRINGS - 1);
    assert_int_equal(table.lists.entries.count, LABEL_TABLE_MAX_STRINGS);
    assert_values(&table, request(&table, "latecomer", -1, ROOM_FOR_ALL), "latecomer", "(other)");
    assert_values(&table, request(&table, "acme", 7, ROOM_FOR_ALL), "acme", "7");
    assert_values(&table, request(&table, "acme", 7, ROOM_FOR_FEW), "acme", "(other)");
}

TEST(a_flood_of_keys_is_folded_even_if_they_share_one_value)
{
    SCOPED(label_table) struct label_table table = {0};
    char first[16], second[16];
    size_t count;

    for (int i = 0; i < 10000; i++) {
        snprintf(first, sizeof(first), "a%d", i);
        snprintf(second, sizeof(second), "b%d", i);
        number(&table, (struct label){first, "yes"}, (struct label){second, "yes"}, ROOM_FOR_ALL);
    }
    assert_in_range(table.strings.entries.count, 256, 260);
    assert_string_equal(label_table_list(&table, (uint32_t)table.lists.entries.count - 1, &count)->key,
                        "(other)");
    assert_int_equal(count, 1);
}

TEST(a_full_table_finds_what_it_has_and_adds_nothing)
{
    SCOPED(label_table) struct label_table table = {0};

    request(&table, "acme", 1, ROOM_FOR_ALL);
    request(&table, NULL, 2, ROOM_FOR_ALL);
    assert_int_equal(request(&table, NULL, 2, ROOM_FOR_NONE).id, 1);
    assert_false(request(&table, "acme", 2, ROOM_FOR_NONE).is_known);
    assert_false(request(&table, "globex", 1, ROOM_FOR_NONE).is_known);
    assert_int_equal(table.lists.entries.count, 2);
}

TEST(a_file_is_named_for_its_time_and_never_replaces_another)
{
    /* `date -ud @1000000000` */
    static const char *const names[][3] = {
        {"%Y%m%dT%H%M%S.pb.gz", "20010909T014640.pb.gz", "20010909T014640-2.pb.gz"},
        {"%H.json", "01.json", "01-2.json"},
        {"./100%%", "./100%", "./100%-2"},
    };
    char folder[] = "/tmp/wholestack-test.XXXXXX";
    AUTO_CLOSE int home = open(".", O_RDONLY | O_CLOEXEC);
    SCOPED(text) struct text path = {0};

    setenv("TZ", "UTC", true);
    tzset();
    assert_true(home >= 0 && mkdtemp(folder) && !chdir(folder));
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        assert_ok(rotation_name(names[i][0], 1000000000 * SECOND, &path));
        assert_string_equal(text_string(&path), names[i][1]);
        assert_int_equal(symlink("nowhere", names[i][1]), 0);
        assert_ok(rotation_name(names[i][0], 1000000000 * SECOND, &path));
        assert_string_equal(text_string(&path), names[i][2]);
        unlink(names[i][1]);
    }
    assert_true(!fchdir(home) && !rmdir(folder));
    assert_fails_with(rotation_name("%9999Y", 0, &path), "no usable file name");
}

RUN_TESTS(T(protobuf_is_written_as_its_specification_shows), T(protobuf_fields_of_each_wire_type_are_read),
          T(damaged_protobuf_fails_its_reader), T(a_flood_of_ids_is_folded_and_tenants_are_not),
          T(a_flood_of_keys_is_folded_even_if_they_share_one_value),
          T(a_full_table_finds_what_it_has_and_adds_nothing),
          T(a_file_is_named_for_its_time_and_never_replaces_another))
