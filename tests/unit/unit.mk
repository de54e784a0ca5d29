# Each NAME_test.c is a cmocka program. The other C files here are linked into all of them.

SANITIZED    := $(B)/sanitized
SANITIZE     := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
UNIT_DEFINES := -DFIXTURES='"$(abspath $(B))/fixtures"'

UNIT_TESTS   := $(wildcard tests/unit/*_test.c)
UNIT_SUPPORT := $(filter-out $(UNIT_TESTS),$(wildcard tests/unit/*.c))

.PHONY: unit-programs
unit-programs: $(UNIT_TESTS:tests/unit/%.c=$(SANITIZED)/bin/%) fixtures

$(SANITIZED)/bin/%: $(SANITIZED)/tests/unit/%.o $(UNIT_SUPPORT:%.c=$(SANITIZED)/%.o) $(SANITIZED)/libcommon.a
	$(call say,LINK) $(CC) $(SANITIZE) $(LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) \
	    -Wl,--as-needed -lcmocka $(LIBS) $(LDLIBS)

$(SANITIZED)/libcommon.a: $(LIB_SOURCES:%.c=$(SANITIZED)/%.o)
	$(call say,AR) rm -f $@ && $(AR) rcs $@ $^

$(SANITIZED)/%.o: %.c Makefile tests/unit/unit.mk | $(AFTER_DEPS)
	$(call say,CC) $(CC) $(C_DIALECT) $(WARNINGS) $(UNIT_DEFINES) $(CPPFLAGS) $(SANITIZE) -MMD -MP -c -o $@ $<
