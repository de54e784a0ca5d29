.PHONY: test-examples

test-examples: all $(B)/fixtures/examples/app $(B)/fixtures/Orders.class ## run each example of the README, the manual and --help (needs root)
	@tests/examples/extract $(B)/bin >$(B)/examples.bats
	@export WHOLESTACK_BUILD='$(abspath $(B))'; status=0; \
	    bats --tap --filter-tags host $(B)/examples.bats || status=1; \
	    tests/guest/boot 6.12 bats --tap --filter-tags guest $(B)/examples.bats && exit $$status

$(B)/fixtures/examples/app: $(addprefix tests/fixtures/,examples/app.c fixture.c fixture.h labels/publisher.c \
                                                        labels/publisher.h) | $(AFTER_DEPS)
	$(call say,FIXTURE) gcc $(FIXTURE_FLAGS) -fno-omit-frame-pointer -rdynamic -o $@ $(filter %.c,$^)
