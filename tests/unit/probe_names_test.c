/* C++ and Rust functions, asked for by name. */
#include "probe/sites/name_filter.h"
#include "probe/syntax/probe.h"
#include "support.h"

static bool passes(const char *wanted, const char *symbol)
{
    const struct name_filter filter = demangled_filter(wanted);

    return filter.matches(filter.context, symbol);
}

static FILE *list_functions(const char *flags)
{
    return oracle("nm -p -D %s $(g++ -print-file-name=libstdc++.so.6) | sed -n 's/^[0-9a-f]* [TW] //p'",
                  flags);
}

TEST(each_function_of_libstdcxx_goes_by_the_name_that_nm_prints)
{
    AUTO(pipe) FILE *symbols = list_functions("");
    AUTO(pipe) FILE *names = list_functions("-C");
    char symbol[2048], name[2048], text[PROBE_MAX_LENGTH];
    size_t count = 0;

    while (fscanf(symbols, " %2047[^\n]", symbol) == 1 && fscanf(names, " %2047[^\n]", name) == 1) {
        AUTO(probe) struct probe *probe = NULL;

        snprintf(text, sizeof(text), "p:stdc++:%s+4 (arg1 > 0) \"%%d\", arg2", name);
        if (probe_parse(text, (struct parse_options){0}, &probe))
            fail_msg("cannot parse %s", text);
        assert_string_equal(probe->spec.library, "stdc++");
        assert_string_equal(probe->spec.title, strstr(name, "::") ? name : probe->spec.title);
        assert_string_equal(probe->spec.version, strchr(symbol, '@'));
        assert_int_equal(probe->spec.offset, 4);
        *strchr(symbol, '@') = '\0';
        if (symbol_is_mangled(symbol) && !passes(probe->spec.name, symbol))
            fail_msg("%s does not go by %s", symbol, probe->spec.name);
        count++;
    }
    assert_true(count > 1000);
}

TEST(a_name_may_leave_out_what_tells_overloads_apart_and_nothing_else)
{
    static const struct {
        const char *wanted, *symbol;
        bool passes;
    } cases[] = {
        {"shop::Cart::add", "_ZN4shop4Cart3addEi", true},
        {"shop::Cart::add", "_ZN4shop4Cart3addEi.isra.0", true},
        {"shop::Cart::add", "_ZN4shop4Cart7add_allEi", false},
        {"shop::Cart::add", "_ZThn8_N4shop4Cart3addEi", false},
        {"shop::Cart::add", "_ZZN4shop4Cart3addEiENKUlvE_clEv", false},
        {"shop::count", "_ZTWN4shop5countE", false},
        {"shop::Cart::add(long)", "_ZN4shop4Cart3addEi", false},
        {"Cart::add", "_ZN4shop4Cart3addEi", false},
        {"shop::Box::get", "_ZN4shop3BoxIiE3getEv", true},
        {"shop::Box<long>::get", "_ZN4shop3BoxIiE3getEv", false},
        {"shop::label", "_ZN4shop5labelB5cxx11Ev", true},
        {"shop::Cart::operator<", "_ZN4shop4CartlsEi", false},
        {"shop::add", "_ZN4shop3add17h0123456789abcdefE", true},
        {"shop::add::h0123456789abcdef", "_ZN4shop3add17h0123456789abcdefE", true},
        {"shop::add::h0123456789abcdee", "_ZN4shop3add17h0123456789abcdefE", false},
        {"<shop::Cart as core::ops::Drop>::drop",
         "_ZN46_$LT$shop..Cart$u20$as$u20$core..ops..Drop$GT$4drop17h0123456789abcdefE", true},
        {"shop::add", "_RNvCs1234_4shop3add", true},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        if (passes(cases[i].wanted, cases[i].symbol) != cases[i].passes)
            fail_msg("%s and %s", cases[i].wanted, cases[i].symbol);
}

TEST(a_return_type_may_be_an_expression)
{
    static const char *const symbols[] = {"_ZN1s2dtIiEEDTplfp_Li1EET_", "_ZN1s2dtIiEEDTltfp_Li1EET_",
                                          "_ZN1s2dtIiEEDTmlfp_Li2EET_", "_ZN1s2dtIiEEDcT_"};
    char name[256], text[PROBE_MAX_LENGTH];

    for (size_t i = 0; i < ARRAY_SIZE(symbols); i++) {
        AUTO(pipe) FILE *demangled = oracle("c++filt %s", symbols[i]);
        AUTO(probe) struct probe *probe = NULL;

        assert_int_equal(fscanf(demangled, "%255[^\n]", name), 1);
        assert_non_null(strstr(name, "decltype"));
        snprintf(text, sizeof(text), "p:./app:%s (arg1 > 0)", name);
        assert_ok(probe_parse(text, (struct parse_options){0}, &probe));
        assert_string_equal(probe->spec.name, name);
        assert_true(passes(name, symbols[i]) && passes("s::dt", symbols[i]));
    }
}

TEST(a_pattern_ignores_the_return_type_and_need_not_cover_the_parameters)
{
    static const struct {
        const char *wildcards, *symbol;
        bool passes;
    } cases[] = {
        {"shop::*", "_ZN4shop5twiceIiEET_PvS1_", true},         /* int shop::twice<int>(void*, int) */
        {"shop::*(int)", "_ZN4shop4CartlsIiEEiT_", true},       /* int shop::Cart::operator<< <int>(int) */
        {"shop::*", "_Z4makeIiEN4shop4CartET_", false},         /* shop::Cart make<int>(int) */
        {"*::hidden", "_ZN12_GLOBAL__N_16hiddenEi", true},      /* (anonymous namespace)::hidden(int) */
        {"shop::*::f", "_ZN4shop12_GLOBAL__N_11fEv", true},     /* shop::(anonymous namespace)::f() */
        {"*::operator()", "_ZNK4shop4CartclEi", true},          /* shop::Cart::operator()(int) const */
        {"*::operator bool", "_ZNK4shop4CartcvbEv", true},      /* shop::Cart::operator bool() const */
        {"*::add", "_ZZNK4shop4Cart3addEiENKUlvE_clEv", false}, /* a lambda in shop::Cart::add(int) const */
        {"shop::*", "_ZZNK4shop4Cart3addEiENKUlvE_clEv", true},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        SCOPED(pattern) struct pattern pattern = {0};

        assert_ok(pattern_init(&pattern, cases[i].wildcards, false));

        const struct name_filter plain = pattern_filter(&pattern), filter = demangling_filter(&plain);
        if (filter.matches(filter.context, cases[i].symbol) != cases[i].passes)
            fail_msg("%s and %s", cases[i].wildcards, cases[i].symbol);
    }
}

TEST(a_pattern_that_is_only_operator_and_a_star_has_a_wildcard)
{
    static const char *const texts[] = {"./app:operator*", "./app:operator*(A, B)", "./app:A::operator*"};

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        AUTO(probe) struct probe *probe = NULL;

        assert_ok(probe_parse(texts[i], (struct parse_options){.is_pattern = true}, &probe));
        assert_int_equal(probe->spec.has_wildcards, i == 0);
    }
}

RUN_TESTS(T(each_function_of_libstdcxx_goes_by_the_name_that_nm_prints),
          T(a_name_may_leave_out_what_tells_overloads_apart_and_nothing_else),
          T(a_return_type_may_be_an_expression), T(a_pattern_that_is_only_operator_and_a_star_has_a_wildcard),
          T(a_pattern_ignores_the_return_type_and_need_not_cover_the_parameters))
