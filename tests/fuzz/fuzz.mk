# One libFuzzer program holds every target. The unit tests link the same targets, and replay their seeds and
# the cases kept in cases/.

FUZZ         := $(B)/fuzz
FUZZ_SOURCES := $(filter-out %/main.c,$(wildcard tests/fuzz/*.c))
FUZZ_SUPPORT := tests/fuzz/main.c $(addprefix tests/unit/,support.c probe_machine.c probe_types.c)

FUZZ_SECONDS ?= 300
FUZZ_TARGETS ?=

.PHONY: fuzz fuzz-packages fuzz-seeds

fuzz: $(FUZZ)/fuzzer fuzz-seeds $(B)/bin/symbolize ## fuzz each parser, or FUZZ_TARGETS, for FUZZ_SECONDS (300)
	@WHOLESTACK_BUILD='$(abspath $(B))' tests/fuzz/run $(FUZZ_SECONDS) $(FUZZ_TARGETS)

fuzz-packages: | $(AFTER_DEPS)
	@tools/packaging/install-packages build test fuzz

fuzz-seeds: fixtures
	@tests/fuzz/seed $(B)/fixtures $(FUZZ)/seeds

# BPF's loads need no alignment.
%/python_walk_fuzz.o: SANITIZE += -fno-sanitize=alignment

unit-programs: fuzz-seeds
$(B)/sanitized/bin/fuzz_cases_test: $(FUZZ_SOURCES:%.c=$(B)/sanitized/%.o)

$(FUZZ)/fuzzer: $(patsubst %.c,$(FUZZ)/%.o,$(FUZZ_SOURCES) $(FUZZ_SUPPORT)) $(FUZZ)/libcommon.a
	$(call say,LINK) $(CLANG) $(SANITIZE) -fsanitize=fuzzer -o $@ $^ -Wl,--as-needed -lcmocka $(LIBS) $(LDLIBS)

$(FUZZ)/libcommon.a: $(LIB_SOURCES:%.c=$(FUZZ)/%.o)
	$(call say,AR) rm -f $@ && $(AR) rcs $@ $^

$(FUZZ)/%.o: %.c | fuzz-packages
	$(call say,CC) $(CLANG) $(C_DIALECT) $(WARNINGS) $(UNIT_DEFINES) $(SANITIZE) -fsanitize=fuzzer-no-link \
	    -MMD -MP -c -o $@ $<
