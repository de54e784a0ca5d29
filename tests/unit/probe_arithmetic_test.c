/* Random expressions, evaluated by us and by gcc from the same text. PROBE_SEED=N tries others. */
#include <inttypes.h>
#include <unistd.h>

#include "probe_types.h"

enum {
    EXPRESSIONS = 3000,
    DEPTH = 4,
    ROUNDS = 6, /* of values for the variables */
};

#define SPELL_OUT(...) #__VA_ARGS__
#define SPELL(...) SPELL_OUT(__VA_ARGS__)
#define PICK(choices, seed) ((choices)[next_random(seed) % ARRAY_SIZE(choices)])

/* The variable vN has the Nth type. */
static const char *const types[] = {"_Bool", "char",           "signed char", "unsigned char",
                                    "short", "unsigned short", "int",         "unsigned",
                                    "long",  "unsigned long",  "long long",   "unsigned long long"};

static const char *const operators[] = {"+", "-",  "*", "+",  "-",  "*",  "&",  "|", "^",
                                        "<", "<=", ">", ">=", "==", "!=", "&&", "||"};

static const char *const constants[] = {"0",
                                        "1",
                                        "3",
                                        "255",
                                        "010",
                                        "0b101",
                                        "'a'",
                                        "'\\377'",
                                        "'\\n'",
                                        "7u",
                                        "9L",
                                        "11ull",
                                        "2147483647",
                                        "2147483648",
                                        "0x7fffffff",
                                        "0x80000000",
                                        "0xffffffff",
                                        "4294967295",
                                        "4294967296u",
                                        "037777777777",
                                        "9223372036854775807",
                                        "0x8000000000000000",
                                        "0xFFFFFFFFFFFFFFFFl"};

static const char *const members[] = {"id", "low", "negative", "wide", "whole", "narrow", "flag"};

/*
 * E is an expression, O an operator, T a type. Most have no parentheses, so precedence decides what they
 * mean. What C leaves undefined is kept out: a divisor is even and not zero, and a shift is within its type.
 */
static const char *const shapes[] = {"E O E",
                                     "E O E",
                                     "E O E",
                                     "E O E",
                                     "(E O E)",
                                     "(E O E)",
                                     "E ? E : E",
                                     "(E ? E : E)",
                                     "- E",
                                     "+ E",
                                     "~ E",
                                     "! E",
                                     "(T) E",
                                     "(T)(E)",
                                     "E / (((E) | 2) & ~1)",
                                     "E % (((E) | 2) & ~1)",
                                     "(E << ((E) & 31))",
                                     "(E >> ((E) & 31))",
                                     "(E >> 2 + 3 < E)",
                                     "((long)(E) >> ((E) & 63))",
                                     "((unsigned long)(E) >> ((E) & 63))",
                                     "(1L << ((E) & 63))",
                                     "(E, E)",
                                     "sizeof((E) + 0)",
                                     "sizeof(T)",
                                     "r->corners[(E) & 3].x",
                                     "(r->corners + ((E) & 3))->y",
                                     "*(3 + r->method - ((E) & 3))",
                                     "(&r->corners[(E) & 3] - &r->corners[2])"};

static void generate(unsigned depth, uint64_t *seed, struct text *text)
{
    if (!depth || next_random(seed) % 8 == 0) {
        const uint64_t kind = next_random(seed) % 5;

        if (kind == 0)
            text_append(text, PICK(constants, seed));
        else if (kind == 1)
            text_printf(text, "r->%s", PICK(members, seed));
        else
            text_printf(text, "v%" PRIu64, next_random(seed) % ARRAY_SIZE(types));
        return;
    }
    for (const char *next = PICK(shapes, seed); *next; next++) {
        if (*next == 'E')
            generate(depth - 1, seed, text);
        else if (*next == 'O')
            text_append(text, PICK(operators, seed));
        else if (*next == 'T')
            text_append(text, PICK(types, seed));
        else
            text_append_bytes(text, next, 1);
    }
}

struct round {
    uint64_t variables[ARRAY_SIZE(types)]; /* with garbage above each one's type */
    struct request request;
};

static uint64_t random_word(uint64_t *seed)
{
    static const uint64_t edges[] = {0,         1,         UINT64_MAX, 0x80,      0x8000,
                                     INT32_MAX, 1UL << 31, 1UL << 32,  INT64_MAX, 1UL << 63};
    uint64_t word = 0;

    for (int i = 0; i < 3; i++)
        word = word << 31 ^ next_random(seed);
    return next_random(seed) % 3 ? word : PICK(edges, seed);
}

static void fill_round(struct round *round, uint64_t *seed)
{
    for (size_t offset = 0; offset < sizeof(*round); offset += sizeof(uint64_t))
        memcpy((char *)round + offset, &(uint64_t){random_word(seed)}, sizeof(uint64_t));
    round->variables[0] &= ~(uint64_t)0xfe; /* a bool is 0 or 1 */
}

/* The program prints each expression's value in each round. */
static void write_program(FILE *source, const struct round *rounds, const struct text *expressions)
{
    fprintf(source, "#include <stdio.h>\n#include <string.h>\n%s\n", SPELL(REQUEST_DEFINITION));
    fputs("struct request request, *r = &request;\n", source);
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        fprintf(source, "%s v%zu;\n", types[i], i);
    for (size_t i = 0; i < EXPRESSIONS; i++)
        fprintf(source, "static long f%zu(void) { return %s; }\n", i, text_string(&expressions[i]));
    fputs("static long (*functions[])(void) = {", source);
    for (size_t i = 0; i < EXPRESSIONS; i++)
        fprintf(source, "f%zu,", i);
    fputs("};\nint main(void) {\n", source);
    for (const struct round *round = rounds; round < rounds + ROUNDS; round++) {
        for (size_t i = 0; i < ARRAY_SIZE(types); i++)
            fprintf(source, "memcpy(&v%zu, &(long){%#" PRIx64 "}, sizeof(v%zu));\n", i, round->variables[i],
                    i);
        for (size_t i = 0; i < sizeof(round->request); i++)
            fprintf(source, "((char *)r)[%zu] = %d;\n", i, ((const char *)&round->request)[i]);
        fprintf(source, "for (int i = 0; i < %d; i++) printf(\"%%lx\\n\", functions[i]());\n", EXPRESSIONS);
    }
    fputs("}\n", source);
}

static void check_round(const struct round *round, const struct text *expressions, FILE *answers)
{
    SCOPED(machine) struct machine machine = {.scope.kernel_types = probe_types_new()};
    char name[8], expected[32], probe[PROBE_MAX_LENGTH];

    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        snprintf(name, sizeof(name), "v%zu", i);
        machine_bind(&machine, name, type_builtin(types[i]), round->variables[i]);
    }
    machine_bind_pointer(&machine, "r", "request", &round->request);
    for (size_t i = 0; i < EXPRESSIONS; i++) {
        assert_non_null(fgets(expected, sizeof(expected), answers));
        snprintf(probe, sizeof(probe), "f \"%%lx\\n\", %s", text_string(&expressions[i]));

        const char *actual = machine_run(&machine, probe);
        if (strcmp(actual, expected) != 0)
            fail_msg("%s\ngcc: %swe:  %s", probe, expected, actual);
    }
}

TEST(random_expressions_have_the_values_that_gcc_gives_them)
{
    static struct text expressions[EXPRESSIONS];
    struct round rounds[ROUNDS];
    uint64_t seed = strtoull(getenv("PROBE_SEED") ?: "1", NULL, 10);
    char path[] = "/tmp/probe_arithmetic_XXXXXX";
    const int fd = mkstemp(path);
    FILE *source = fd < 0 ? NULL : fdopen(fd, "w");

    assert_non_null(source);
    for (size_t i = 0; i < EXPRESSIONS; i++)
        generate(1 + i % DEPTH, &seed, &expressions[i]);
    for (size_t i = 0; i < ROUNDS; i++)
        fill_round(&rounds[i], &seed);
    write_program(source, rounds, expressions);
    assert_int_equal(fclose(source), 0);

    AUTO(pipe)
    FILE *answers = oracle("p=%s; gcc -w -fwrapv -x c $p -o $p.out && $p.out; rm -f $p $p.out", path);
    for (size_t i = 0; i < ROUNDS; i++)
        check_round(&rounds[i], expressions, answers);
    for (size_t i = 0; i < EXPRESSIONS; i++)
        text_deinit(&expressions[i]);
}

/* C leaves these undefined, and the processor traps on some. */
TEST(overflowing_division_wraps_and_shifts_count_modulo_64)
{
    SCOPED(machine) struct machine machine = {0};

    assert_string_equal(machine_run(&machine, "f \"%lx %ld\", (1L << 63) / -1, (1L << 63) % -1"),
                        "8000000000000000 0");
    assert_string_equal(machine_run(&machine, "f \"%ld\", (1 << 31) / -1"), "-2147483648");
    assert_string_equal(machine_run(&machine, "f \"%ld %ld\", 1 << 32, 1L << 65"), "0 2");
}

RUN_TESTS(T(random_expressions_have_the_values_that_gcc_gives_them),
          T(overflowing_division_wraps_and_shifts_count_modulo_64))
