#include "bpf/abi/sections.h"
#include "labels/otel_keys.h"
#include "labels/trace_ids.h"
#include "labels/trailer.h"
#include "support.h"

#define BYTES(literal) ((struct bytes){(const uint8_t *)(literal), sizeof(literal) - 1})
#define TEXT(literal) ((struct label_text){.bytes = BYTES(literal)})

/* The examples of the W3C's Trace Context. */
#define TRACE "4bf92f3577b34da6a3ce929d0e0e4736"
#define SPAN "00f067aa0ba902b7"
#define SPAN_IN_DECIMAL "67667974448284343"
#define SPAN_IN_BINARY "\x00\xf0\x67\xaa\x0b\xa9\x02\xb7"

#define CONTAINER TRACE "0123456789abcdef0123456789abcdef"

static void assert_labels(const struct label_set *set, const char *expected)
{
    SCOPED(text) struct text all = {0};

    for (struct label label = {0}; label_set_next(set, &label);)
        text_printf(&all, "%s%s=%s", all.chars.count ? " " : "", label.key, label.value);
    assert_string_equal(text_string(&all), expected);
}

static void assert_read_as(const char *key, struct bytes value, const char *expected)
{
    SCOPED(label_set) struct label_set set = {0};

    label_set_add(&set, (struct label_text){.bytes = {(const uint8_t *)key, strlen(key)}},
                  (struct label_text){.bytes = value});
    assert_labels(&set, expected);
}

TEST(ids_get_one_key_and_one_spelling)
{
    assert_read_as("TraceId", BYTES("4BF92F3577B34DA6A3CE929D0E0E4736"), "trace_id=" TRACE);
    assert_read_as("trace-id", BYTES(TRACE "\0"), "trace_id=" TRACE);
    assert_read_as("trace.id", BYTES(SPAN), "trace_id=0000000000000000" SPAN);
    assert_read_as("span id", BYTES(SPAN_IN_DECIMAL), "span_id=" SPAN);
    assert_read_as("spanID", BYTES(SPAN_IN_BINARY), "span_id=" SPAN);
    assert_read_as("SpanId", BYTES("18446744073709551615"), "span_id=ffffffffffffffff");
}

TEST(sixteen_digits_are_hex_only_under_a_key_with_an_underscore)
{
    assert_read_as("span_id", BYTES("4503599627370496"), "span_id=4503599627370496");
    assert_read_as("SpanId", BYTES("4503599627370496"), "span_id=0010000000000000"); /* 2 to the 52nd */
}

TEST(what_is_no_id_stays_as_it_is_and_zeros_are_none)
{
    assert_read_as("TraceId", BYTES("Request-7"), "trace_id=Request-7");
    assert_read_as("SpanId", BYTES("18446744073709551616"), "span_id=18446744073709551616");
    assert_read_as("trace_ids", BYTES("1"), "trace_ids=1");
    assert_read_as("span", BYTES("1"), "span=1");
    assert_read_as("span_id", BYTES("0000000000000000"), "");
    assert_read_as("SpanId", BYTES("0"), "");
}

TEST(a_user_may_give_an_id_as_tracers_print_it)
{
    static const char *const traces[] = {"4BF92F3577B34DA6A3CE929D0E0E4736", "0x" TRACE,
                                         "00-" TRACE "-" SPAN "-01"};
    static const char *const spans[] = {SPAN, SPAN_IN_DECIMAL, "00-" TRACE "-" SPAN "-01"};
    static const char *const neither[] = {"", "0x", "4bf92f35", TRACE "0", "00-" TRACE "-" SPAN};
    struct trace_id id;

    for (size_t i = 0; i < ARRAY_SIZE(traces); i++) {
        assert_true(id_from_user(TRACE_ID, traces[i], &id));
        assert_string_equal(id.hex, TRACE);
        assert_true(id_from_user(SPAN_ID, spans[i], &id));
        assert_string_equal(id.hex, SPAN);
    }
    for (size_t i = 0; i < ARRAY_SIZE(neither); i++)
        assert_false(id_from_user(TRACE_ID, neither[i], &id));
}

TEST(a_nul_inside_a_value_does_not_make_it_another)
{
    assert_read_as("tenant", BYTES("acme\0evil"), "tenant=acme\\x00evil");
    assert_read_as("tenant", BYTES("acme\0"), "tenant=acme");
}

TEST(a_program_cannot_pass_for_a_built_in_label)
{
    assert_read_as("container", BYTES("x"), "app.container=x");
}

TEST(a_cut_never_splits_a_character)
{
    static const char *const characters[] = {"\u00e9", "\u20ac", "\U0001f525"};

    for (size_t i = 0; i < ARRAY_SIZE(characters); i++) {
        const size_t width = strlen(characters[i]);

        for (size_t start = MAX_VALUE_SIZE - width; start < MAX_VALUE_SIZE; start++) {
            SCOPED(label_set) struct label_set set = {0};
            uint8_t value[MAX_VALUE_SIZE + 4];

            memset(value, 'x', sizeof(value));
            memcpy(value + start, characters[i], width);
            label_set_add(&set, TEXT("k"), (struct label_text){{value, MAX_VALUE_SIZE}, true});
            assert_int_equal(strlen(label_set_find(&set, "k")),
                             start + width == MAX_VALUE_SIZE ? MAX_VALUE_SIZE : start);
            assert_int_equal(set.errors, 1U << LABELS_CUT);
        }
    }
}

TEST(container_ids_are_found_in_each_runtimes_paths)
{
    static const char *const inside[] = {
        "/docker/" CONTAINER,
        "/system.slice/docker-" CONTAINER ".scope",
        "/kubepods.slice/kubepods-pod12_34.slice/cri-containerd-" CONTAINER ".scope",
        "/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:" CONTAINER,
        "/kubepods/burstable/pod12-34/crio-" CONTAINER,
        "/machine.slice/libpod-" CONTAINER ".scope/container",
        "/docker/" TRACE TRACE "/docker/" CONTAINER,
    };
    static const char *const outside[] = {
        "",
        "/",
        "/system.slice/docker.service",
        "/docker/" TRACE,
        "/docker/a" CONTAINER,
        "/machine.slice/libpod-conmon-" CONTAINER ".scope",
        "/var-lib-docker-" CONTAINER ".mount",
    };

    for (size_t i = 0; i < ARRAY_SIZE(inside); i++) {
        assert_int_equal(container_id_in(inside[i]).size, CONTAINER_ID_SIZE);
        assert_memory_equal(container_id_in(inside[i]).data, CONTAINER, CONTAINER_ID_SIZE);
    }
    for (size_t i = 0; i < ARRAY_SIZE(outside); i++)
        assert_int_equal(container_id_in(outside[i]).size, 0);
}

static void add_chunk(struct text *trailer, enum chunk_kind kind, struct bytes bytes)
{
    text_append_bytes(trailer, &(struct chunk){.kind = (uint16_t)kind, .size = (uint32_t)bytes.size},
                      sizeof(struct chunk));
    text_append_bytes(trailer, bytes.data, bytes.size);
    text_append_bytes(trailer, (char[8]){0}, -bytes.size % 8);
}

static void add_unread_chunk(struct text *trailer, enum chunk_kind kind, uint64_t address, uint32_t size)
{
    text_append_bytes(trailer, &(struct chunk){(uint16_t)kind, CHUNK_UNREAD, size}, sizeof(struct chunk));
    text_append_bytes(trailer, &address, sizeof(address));
}

/* Memory that reads as "rrr...", but for its first page. */
static bool reread(void *context __attribute__((unused)), uint64_t address, char *buffer, size_t size)
{
    memset(buffer, 'r', size + 1);
    return address >= 4096;
}

static struct bytes otel_key(void *context __attribute__((unused)), uint64_t info_id, uint8_t index)
{
    return info_id == 7 && index == 0 ? BYTES("route") : (struct bytes){0};
}

static const struct trailer_callbacks help = {reread, otel_key, NULL};

static struct bytes bytes_of(const struct text *text)
{
    return (struct bytes){(const uint8_t *)text->chars.items, text->chars.count};
}

static void fill_trailer(struct text *trailer)
{
    add_chunk(trailer, CHUNK_CGROUP, BYTES("inner"));
    add_chunk(trailer, CHUNK_CGROUP, BYTES("outer"));
    add_chunk(trailer, CHUNK_LOCATED, BYTES("\7\0\0\0\0\0\0\0"));
    add_chunk(trailer, CHUNK_OTEL_IDS, BYTES("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0" SPAN_IN_BINARY));
    add_chunk(trailer, CHUNK_OTEL_ATTRIBUTES, BYTES("\0\3old\0\3new"));
    add_chunk(trailer, CHUNK_KEY, BYTES("cold"));
    add_unread_chunk(trailer, CHUNK_VALUE, 4096, 2);
    add_chunk(trailer, CHUNK_KEY, BYTES("lost"));
    add_unread_chunk(trailer, CHUNK_VALUE, 16, 2);
    add_chunk(trailer, CHUNK_KEY, BYTES("lost"));
    add_chunk(trailer, CHUNK_VALUE, BYTES("hidden"));
}

TEST(a_trailer_gives_the_labels_of_every_source)
{
    SCOPED(text) struct text trailer = {0};
    SCOPED(label_set) struct label_set set = {0};

    fill_trailer(&trailer);
    assert_true(trailer_decode(bytes_of(&trailer), true, &help, &set));
    assert_labels(&set, "span_id=" SPAN " route=new cold=rr cgroup=/outer/inner");
    assert_int_equal(set.errors, 1U << LABELS_UNREADABLE);
}

TEST(a_lost_value_hides_its_repeats_also_if_its_key_was_not_in_memory)
{
    SCOPED(text) struct text trailer = {0};
    SCOPED(label_set) struct label_set set = {0};

    add_unread_chunk(&trailer, CHUNK_KEY, 4096, 1);
    add_unread_chunk(&trailer, CHUNK_VALUE, 16, 1);
    add_chunk(&trailer, CHUNK_KEY, BYTES("r"));
    add_chunk(&trailer, CHUNK_VALUE, BYTES("hidden"));
    assert_false(trailer_decode(bytes_of(&trailer), false, &help, &set));
    assert_labels(&set, "");
}

TEST(a_programs_own_label_takes_the_place_of_the_runtimes_name_for_the_thread)
{
    SCOPED(text) struct text trailer = {0};
    SCOPED(label_set) struct label_set set = {0};

    add_chunk(&trailer, CHUNK_KEY, BYTES("runtime_thread"));
    add_chunk(&trailer, CHUNK_VALUE, BYTES("own"));
    add_chunk(&trailer, CHUNK_THREAD_NAME, BYTES("MainThread"));
    trailer_decode(bytes_of(&trailer), false, &help, &set);
    assert_labels(&set, "runtime_thread=own");
}

/* A copy with a few bytes changed and its end cut off, in a block of its own so that overruns show. */
static struct bytes damaged(struct bytes whole, uint64_t *seed)
{
    const size_t size = 1 + next_random(seed) % whole.size;
    uint8_t *copy = malloc(size);

    assert_non_null(copy);
    memcpy(copy, whole.data, size);
    for (int i = 0; i < 3; i++)
        copy[next_random(seed) % size] = (uint8_t)(next_random(seed) >> 8) >> next_random(seed) % 8;
    return (struct bytes){copy, size};
}

TEST(a_damaged_trailer_stays_within_the_limits)
{
    SCOPED(text) struct text trailer = {0};
    uint64_t seed = 1;

    fill_trailer(&trailer);
    for (int i = 0; i < 20000; i++) {
        SCOPED(label_set) struct label_set set = {0};
        const struct bytes bytes = damaged(bytes_of(&trailer), &seed);

        trailer_decode(bytes, true, &help, &set);
        for (struct label label = {0}; label_set_next(&set, &label);)
            assert_in_range(strlen(label.key), 1, MAX_KEY_SIZE);
        free((void *)bytes.data);
    }
}

/* A resource, another attribute, and the key map ["a", "", "bc"]. */
#define CONTEXT                                                           \
    BYTES("\x0a\2\x0a\0\x12\3\x0a\1x"                                     \
          "\x12\062\x0a\035threadlocal.attribute_key_map\x12\021\x2a\017" \
          "\x0a\3\x0a\1a\x0a\2\x0a\0\x0a\4\x0a\2bc")

TEST(attribute_names_keep_their_places_when_the_context_is_read_again)
{
    SCOPED(otel_keys) struct otel_keys keys = {0};

    otel_keys_parse(&keys, CONTEXT);
    otel_keys_parse(&keys, CONTEXT);
    assert_int_equal(keys.names.count, 3);
    assert_int_equal(keys.names.items[1].size, 0);
    assert_int_equal(keys.names.items[2].size, 2);
    assert_memory_equal(keys.names.items[2].data, "bc", 2);
}

TEST(a_damaged_context_gives_no_more_names_than_it_has_room_for)
{
    uint64_t seed = 1;

    for (int i = 0; i < 20000; i++) {
        SCOPED(otel_keys) struct otel_keys keys = {0};
        const struct bytes bytes = damaged(CONTEXT, &seed);

        otel_keys_parse(&keys, bytes);
        assert_true(keys.names.count <= bytes.size / 2);
        free((void *)bytes.data);
    }
}

RUN_TESTS(T(ids_get_one_key_and_one_spelling), T(sixteen_digits_are_hex_only_under_a_key_with_an_underscore),
          T(what_is_no_id_stays_as_it_is_and_zeros_are_none), T(a_user_may_give_an_id_as_tracers_print_it),
          T(a_nul_inside_a_value_does_not_make_it_another), T(a_program_cannot_pass_for_a_built_in_label),
          T(a_cut_never_splits_a_character), T(container_ids_are_found_in_each_runtimes_paths),
          T(a_trailer_gives_the_labels_of_every_source),
          T(a_lost_value_hides_its_repeats_also_if_its_key_was_not_in_memory),
          T(a_programs_own_label_takes_the_place_of_the_runtimes_name_for_the_thread),
          T(a_damaged_trailer_stays_within_the_limits),
          T(attribute_names_keep_their_places_when_the_context_is_read_again),
          T(a_damaged_context_gives_no_more_names_than_it_has_room_for))
