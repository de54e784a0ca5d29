.PHONY: test test-unit test-e2e test-kernels test-neighbours

run_tests := WHOLESTACK_BUILD='$(abspath $(B))' tests/run

# The unit tests expect x86-64's registers and instructions in the fixtures.
WITH_UNIT := $(filter x86_64,$(ARCH))

test: $(if $(WITH_UNIT),unit-programs) all fixtures ## run the unit and end-to-end tests (needs root)
	@$(run_tests) $(if $(WITH_UNIT),unit) e2e

test-unit: unit-programs ## run the unit tests, under ASan and UBSan
	@$(run_tests) unit

test-e2e: all fixtures ## run the end-to-end tests on this kernel (needs root)
	@$(run_tests) e2e

KERNELS ?= 6.1 6.12 backport 6.1.170

test-kernels: all fixtures $(KERNELS:%=$(B)/guest/%) ## run the tests that depend on the kernel on Debian's 6.1, 6.12 and newest backport, under QEMU
	@GUEST_CPUS=2 $(run_tests) $(KERNELS)

# A guest fetches its kernel if that is missing. This does it beforehand.
$(B)/guest/%:
	@tools/packaging/install-packages guests
	@tests/guest/fetch-kernel $* '$(abspath $@)' amd64

test-neighbours: all fixtures ## run perf beside the tools on Debian's 6.1.170, under QEMU; part of test-kernels
	@$(run_tests) 6.1.170
