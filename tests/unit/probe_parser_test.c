/* Probes as people type and paste them, rightly and wrongly. */
#include "probe/syntax/ast.h"
#include "probe_machine.h"

static struct error *parse(const char *text)
{
    AUTO(probe) struct probe *probe = NULL;

    return probe_parse(text, (struct parse_options){0}, &probe);
}

TEST(the_number_of_fields_decides_what_a_spec_means)
{
    static const struct {
        const char *text;
        enum probe_kind kind;
        const char *library, *group, *name, *title;
        uint64_t offset;
    } cases[] = {
        {"do_sys_open", PROBE_ENTRY, "", "", "do_sys_open", "do_sys_open", 0},
        {"::sys_read", PROBE_ENTRY, "", "", "sys_read", "sys_read", 0},
        {"kfree_skb+0x12", PROBE_ENTRY, "", "", "kfree_skb", "kfree_skb", 0x12},
        {"kfree_skb+056", PROBE_ENTRY, "", "", "kfree_skb", "kfree_skb", 56},
        {"r::__kmalloc", PROBE_RETURN, "", "", "__kmalloc", "__kmalloc", 0},
        {"r:foo", PROBE_ENTRY, "r", "", "foo", "foo", 0},
        {":c:malloc", PROBE_ENTRY, "c", "", "malloc", "malloc", 0},
        {"p:./a:b/libstdc++.so:main+13", PROBE_ENTRY, "./a:b/libstdc++.so", "", "main", "main", 13},
        {"p:app:main.(*T).Run(int n)", PROBE_ENTRY, "app", "", "main.(*T).Run", "main.(*T).Run", 0},
        {"t:block:block_rq_issue", PROBE_TRACEPOINT, "", "block", "block_rq_issue", "block_rq_issue", 0},
        {"u:ruby:method__entry", PROBE_USDT, "ruby", "", "method__entry", "method__entry", 0},
        {"u:pthread:libpthread:start", PROBE_USDT, "pthread", "libpthread", "start", "libpthread:start", 0},
        {"\r\n\t c:open\r\n", PROBE_ENTRY, "c", "", "open", "open", 0},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(probe) struct probe *probe = NULL;

        assert_ok(probe_parse(cases[i].text, (struct parse_options){0}, &probe));
        assert_int_equal(probe->spec.kind, cases[i].kind);
        assert_string_equal(probe->spec.library ?: "", cases[i].library);
        assert_string_equal(probe->spec.group ?: "", cases[i].group);
        assert_string_equal(probe->spec.name, cases[i].name);
        assert_string_equal(probe->spec.title, cases[i].title);
        assert_int_equal(probe->spec.offset, cases[i].offset);
    }
}

TEST(each_clause_is_told_from_the_others)
{
    static const struct {
        const char *text;
        size_t parameters;
        bool has_predicate;
        size_t values;
    } cases[] = {
        {"f (arg3 > 20000) \"read %d bytes\", arg3", 0, true, 1},
        {"f(int fd, char* value)(fd==0 && STRCMP(\"a,)\", value))", 2, true, 0},
        {"f(struct inode *inode) \"%llx\" inode->i_mapping->a_ops", 1, false, 1},
        {"f(const char *restrict, unsigned long int n, char *const argv[], ...)", 3, false, 0},
        {"./app:f(char *, int)(arg2 > 0)", 2, true, 0},
        {"./app:main.(*T).f(int)(arg1 > 0)", 1, true, 0},
        {"./app:f+4(char *, int)", 2, false, 0},
        {"./app:operator (arg1) \"%d\", arg1", 0, true, 1},
        {"f(void) ((int)retval < 0) \"failed!\"", 0, true, 0},
        {"f\t(arg1)\r\n\"%s %d\" ,\n arg2@user , (arg1, arg2) ,", 0, true, 2},
        {"f\"%d\",(pid_t)-1", 0, false, 1},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(probe) struct probe *probe = NULL;

        assert_ok(probe_parse(cases[i].text, (struct parse_options){0}, &probe));
        assert_int_equal(probe->syntax->parameter_count, cases[i].parameters);
        assert_int_equal(probe->syntax->predicate != NULL, cases[i].has_predicate);
        assert_int_equal(probe->syntax->format.count, cases[i].values);
    }
}

TEST(a_mistake_is_marked_where_it_is)
{
    static const char *const cases[][3] = {
        {"", "", "expected the name"},
        {"x:c:open", "x", "unknown kind of probe"},
        {"t::event", ":event", "t:CATEGORY:EVENT"},
        {"f+0xzz", "0xzz", "bad offset"},
        {"vfs_*", "*", "--list"},
        {"Server::run", "Server::run", "after its file"},
        {"f(arg1 > 0)", ">", "a predicate needs a space"},
        {"t:a:b(int x)", "(", "only a function takes a signature"},
        {"f(int a, long a)", "a", "two parameters are named a"},
        {"f(short long a)", "short long", "no type"},
        {"f (arg1 > 0", "", "expected ')', but the probe ends"},
        {"f (arg1) && (arg2)", "&&", "one pair of parentheses"},
        {"f (arg1 = 0)", "=", "did you mean ==?"},
        {"f (arg1++)", "++", "cannot change a value"},
        {"f (arg1 == \"x\")", "\"x\"", "STRCMP"},
        {"f (arg1 == 'xy')", "'xy'", "double quotes"},
        {"f (strlen(arg1))", "strlen", "cannot call a function"},
        {"f (STRCMP(arg1, \"x\"))", "arg1", "STRCMP(\"text\", arg1)"},
        {"f (arg1 > 1.5)", "1", "floating point"},
        {"f (arg1 > 09)", "09", "bad number"},
        {"f (18446744073709551616)", "18446744073709551616", "64 bits"},
        {"f \"%s\", arg1@kernel", "kernel", "'user'"},
        {"f \"%d, arg1", "\"%d, arg1", "closing \" is missing"},
        {"f \"%d %s\", arg1", "%s", "no value is given"},
        {"f \"%d\", arg1, arg2", "arg2", "no conversion"},
        {"f \"%d %d\", arg1 arg2", "arg2", "expected ','"},
        {"f \"%f\", arg1", "%f", "unknown conversion"},
        {"f \"100%\"", "%", "%% for a percent sign"},
        {"f \"C:\\dir\"", "\\d", "bad escape"},
        {"f \"%5000d\", 1", "%5000d", "at most 4096"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_blames(parse(cases[i][0]), cases[i][1], cases[i][2]);
}

TEST(characters_from_a_word_processor_are_named)
{
    assert_fails_with(parse("f “%d”, arg1"), "plain quote");
    assert_fails_with(parse("f (arg1 == ‘a’)"), "plain quote");
    assert_fails_with(parse("f (arg1\u00a0> 0)"), "plain space");
    assert_fails_with(parse("f\u00a0\"%d\", arg1"), "plain space");
    assert_fails_with(parse("f (arg1 == −1)"), "plain -");
}

TEST(the_caret_counts_characters_and_the_excerpt_is_safe_to_print)
{
    AUTO(error) struct error *error = parse("f \"é\033\" ?");

    assert_string_equal(error->excerpt, "    f \"é\\x1b\" ?\n"
                                        "              ^\n");
}

/* Parses `start`, `count` times `opening`, `middle`, and `count` times `closing`. */
static struct error *parse_repeated(const char *start, const char *opening, const char *middle,
                                    const char *closing, size_t count)
{
    SCOPED(text) struct text text = {0};

    text_append(&text, start);
    for (size_t i = 0; i < count; i++)
        text_append(&text, opening);
    text_append(&text, middle);
    for (size_t i = 0; i < count; i++)
        text_append(&text, closing);
    return parse(text_string(&text));
}

TEST(each_limit_can_be_reached_but_not_passed)
{
    static const struct {
        const char *start, *opening, *middle, *closing;
        size_t most;
        const char *message;
    } limits[] = {
        {"f", " ", "", "", 4095, "at most 4096 bytes"},
        {"f \"%d\", ", "(", "1", ")", 32, "nests at most 32"},
        {"f \"%d\", ", "!", "1", "", 32, "nests at most 32"},
        {"f \"%d\", ", "a[", "1", "]", 32, "nests at most 32"},
        {"f \"%d\", ", "1?1:", "1", "", 32, "nests at most 32"},
        {"f \"%d\", ", "1+", "1", "", 256, "at most 256 operators"},
        {"f \"%d\", ", "", "a", "->b", 256, "at most 256 operators"},
        {"f \"", "%d", "\"", ",1", 16, "at most 16 values"},
        {"f(int", ",int", ")", "", 11, "at most 12 parameters"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
        const __typeof__(*limits) *limit = &limits[i];

        assert_ok(parse_repeated(limit->start, limit->opening, limit->middle, limit->closing, limit->most));
        assert_fails_with(
            parse_repeated(limit->start, limit->opening, limit->middle, limit->closing, limit->most + 1),
            limit->message);
    }
}

TEST(a_long_probe_is_cut_around_the_mistake)
{
    AUTO(error) struct error *error = parse_repeated("f \"%d\", ", "arg1+", "#", "+arg2", 200);

    assert_true(strlen(error->excerpt) < 200);
    assert_blames(TAKE(error), "#", "unexpected character");
}

RUN_TESTS(T(the_number_of_fields_decides_what_a_spec_means), T(each_clause_is_told_from_the_others),
          T(a_mistake_is_marked_where_it_is), T(characters_from_a_word_processor_are_named),
          T(the_caret_counts_characters_and_the_excerpt_is_safe_to_print),
          T(each_limit_can_be_reached_but_not_passed), T(a_long_probe_is_cut_around_the_mistake))
