EXAMPLE_SUITES := examples-6.12 examples

.PHONY: test-examples example-fixtures

test-examples: example-fixtures ## run each example of the README, the manual and --help (needs root)
	@$(run_tests) $(EXAMPLE_SUITES)

example-fixtures: all $(B)/fixtures/examples/app $(B)/fixtures/Orders.class $(B)/fixtures/go/profiles-itself
	@tests/examples/extract $(B)/bin >$(B)/examples.bats

$(B)/fixtures/examples/app: $(addprefix tests/fixtures/,examples/app.c fixture.c fixture.h labels/publisher.c \
                                                        labels/publisher.h) | $(AFTER_DEPS)
	$(call say,FIXTURE) gcc $(FIXTURE_FLAGS) -fno-omit-frame-pointer -rdynamic -o $@ $(filter %.c,$^)
