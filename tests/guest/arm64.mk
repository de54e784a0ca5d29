# Builds the tools and the fixtures for arm64 in build/arm64, and tests them under QEMU.
# The fixtures' rules name their compilers plainly, so cross compilers take those names at the front of PATH.

ARM64      := $(abspath $(B))/arm64
ARM64_ROOT := $(ARM64)/root
ARM64_KERNELS ?= 6.1

arm64_make = PATH='$(ARM64)/toolchain':"$$PATH" GOARCH=arm64 $(MAKE) --no-print-directory \
             B=$(B)/arm64 CC=gcc CLANG='$(CLANG)' SYSROOT='$(ARM64_ROOT)'

.PHONY: arm64 arm64-packages test-arm64

ifndef SYSROOT
ARM64_GOALS ?= all fixtures

arm64: $(ARM64_ROOT) $(ARM64)/toolchain/gcc ## cross-build the tools and the fixtures into build/arm64
	+@$(arm64_make) $(ARM64_GOALS)

test-arm64: arm64 ## run the end-to-end tests on Debian's arm64 kernel, under QEMU
	@WHOLESTACK_BUILD='$(ARM64)' tests/run $(ARM64_KERNELS:=-arm64)

arm64-packages: | $(AFTER_DEPS)
	@tools/packaging/install-packages build test guests arm64

$(ARM64_ROOT): tools/packaging/packages | arm64-packages
	tests/guest/fetch-arm64 root $@ && touch $@

$(ARM64)/toolchain/gcc: tests/guest/make-toolchain | $(ARM64_ROOT) arm64-packages
	$(call say,SCRIPTS) $< $(@D) $(ARM64_ROOT)
endif

# `make lint` needs no cross compiler to check the branches that only arm64 takes in shared files.
lint-stamps: $(patsubst %,$(B)/lint/%.arm64,$(BPF_SOURCES) $(filter-out %_x86_64.c,$(call files_under,libcommon/unwind libcommon/runtimes,*.c)))

$(B)/lint/%.c.arm64: %.c $(PRODUCT_HEADERS)
	$(call say,TYPES) $(CLANG) $(call flags_for,$<) $(call arch_macro,arm64) -Werror -fsyntax-only $< && touch $@
