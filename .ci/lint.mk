# Each check of each file leaves a stamp under build/lint, so a second run looks only at what changed.

CLANG_FORMAT ?= clang-format-19
CLANG_TIDY   ?= clang-tidy-19

PRODUCT_SOURCES := $(call files_under,libcommon tools,*.c)
PRODUCT_HEADERS := $(call files_under,libcommon tools bpf vmlinux,*.h)
TEST_SOURCES    := $(call files_under,tests,*.c)
CXX_SOURCES     := $(call files_under,tests,*.cc)
HEADERS         := $(PRODUCT_HEADERS) $(call files_under,tests,*.h)
C_SOURCES       := $(PRODUCT_SOURCES) $(BPF_SOURCES) $(TEST_SOURCES)
SHELL_SOURCES   := $(sort $(shell grep -rlE '^.!.*\<(ba)?sh$$' .ci tools tests) $(call files_under,tests,*.bats) $(call files_under,tests tools,*.bash))
PYTHON_SOURCES  := $(wildcard tests/bench/*.py tests/browser/*.py tests/push/*.py tests/truth/*.py)
PAGE            := libcommon/formats/html

# Those that ours refer to.
SYSTEM_PAGES = $(filter-out wholestack% $(TOOLS),$(sort $(shell awk '$$1 == ".Xr" { print $$2 }' $(MAN_PAGES))))

# With -Werror in CFLAGS, as in CI, the build itself is gcc's check of the files that it compiles.
STRICTLY_BUILT := $(if $(filter -Werror,$(CFLAGS)),$(call for_this_arch,$(PRODUCT_SOURCES)))

LINT := $(B)/lint
LINT_STAMPS := $(patsubst %,$(LINT)/%.format,$(C_SOURCES) $(CXX_SOURCES) $(HEADERS)) \
               $(patsubst %,$(LINT)/%.gcc,$(filter-out $(STRICTLY_BUILT),$(PRODUCT_SOURCES))) \
               $(patsubst %,$(LINT)/%.tidy,$(C_SOURCES)) \
               $(patsubst %,$(LINT)/%.shellcheck,$(SHELL_SOURCES)) \
               $(patsubst %,$(LINT)/%.mandoc,$(MAN_PAGES)) \
               $(LINT)/mypy $(LINT)/tsc $(LINT)/eslint $(LINT)/check-includes $(LINT)/check-runtimes

# $(call flags_for,SOURCE): how a C file is compiled, as far as a checker or an editor needs to know.
flags_for = $(if $(filter bpf/%,$(1)),$(BPF_DIALECT) $(BPF_WARNINGS), \
            $(if $(filter tests/fixtures/%,$(1)),$(FIXTURE_LINT_FLAGS), \
            $(C_DIALECT) $(WARNINGS) $(if $(filter tests/unit/% tests/fuzz/%,$(1)),$(UNIT_DEFINES)) \
            $(foreach arch,$(ARCHES),$(if $(filter %_$(arch).c,$(1)),$(call arch_macro,$(arch))))))
FIXTURE_LINT_FLAGS := -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -Wno-unknown-attributes -Itests/fixtures \
                      -DPLUGIN_FUNCTION=plugin -DPLUGIN_FRAME_SIZE=200 -DWORK=work -DOTHER_PROGRAM=__FILE__

.PHONY: lint lint-packages lint-stamps format compile_commands.json

lint: lint-packages $(SKELETONS) ## check formatting, layers, C, shell, Python, JavaScript and the manual
	@$(MAKE) --no-print-directory --keep-going --output-sync \
	    $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc)) lint-stamps

lint-packages: | $(AFTER_DEPS)
	@tools/packaging/install-packages build test lint

lint-stamps: $(LINT_STAMPS) $(STRICTLY_BUILT:%.c=$(B)/obj/%.o)
	@echo 'lint: no findings'

$(LINT)/%.format: % .clang-format
	$(call say,FORMAT) $(CLANG_FORMAT) --dry-run --Werror $< && touch $@

# gcc finds some of its warnings only while it optimizes.
$(LINT)/%.c.gcc: %.c Makefile .ci/lint.mk
	$(call say,GCC) gcc $(call flags_for,$<) -Werror -O2 -MMD -MP -MT $@ -MF $@.d -S -o /dev/null $< && touch $@

# clang-tidy gives clang's own warnings too.
# -fno-caret-diagnostics drops only the count of warnings that were ignored in system headers.
$(LINT)/%.c.tidy: %.c .clang-tidy Makefile .ci/lint.mk
	$(call say,TIDY) $(CLANG) $(call flags_for,$<) -MM -MP -MT $@ -MF $@.d $< && \
	    $(CLANG_TIDY) --quiet $(TIDY_EXCEPTIONS) $< -- $(call flags_for,$<) -fno-caret-diagnostics && touch $@

# Fixtures misbehave on purpose, and get their arguments only from the tests.
$(LINT)/tests/fixtures/%.tidy: TIDY_EXCEPTIONS := --checks='-cert-*,-*security*,-*unsafe-functions,-*signal-handler,-*Vfork'

$(LINT)/tests/fixtures/languages/shop_jni.c.tidy: FIXTURE_LINT_FLAGS += $(JNI_FLAGS)

# -MM leaves out the skeletons, because they are included as system headers.
$(foreach check,gcc tidy,$(TOOLS:%=$(LINT)/tools/%.c.$(check))): $(SKELETONS)

$(LINT)/%.shellcheck: % $(filter %.bash,$(SHELL_SOURCES))
	$(call say,SHELL) shellcheck --external-sources --source-path=SCRIPTDIR $< && touch $@

# mandoc finds our other pages in its working directory. Whether it finds a system's depends on the machine.
$(LINT)/%.mandoc: % .ci/lint.mk
	$(call say,MANDOC) (cd $(<D) && mandoc -Tlint $(<F) 2>&1 || [ $$? -le 4 ]) >$@ && \
	    ! grep -vE 'outdated mandoc.db|not found: Xr ($(subst $() ,|,$(SYSTEM_PAGES))) ' $@

$(LINT)/mypy: $(PYTHON_SOURCES)
	$(call say,MYPY) mypy --strict --no-error-summary --cache-dir $@-cache $^ && touch $@

$(LINT)/tsc: $(PAGE)/tsconfig.json $(wildcard $(PAGE)/*.js $(PAGE)/*.ts)
	$(call say,TSC) tsc --project $< && touch $@

# Only Debian's own Node.js looks in Debian's directory of modules.
$(LINT)/eslint: $(PAGE)/.eslintrc.json $(wildcard $(PAGE)/*.js)
	$(call say,ESLINT) NODE_PATH=/usr/share/nodejs eslint --format unix --max-warnings 0 $(PAGE) && touch $@

$(LINT)/check-%: .ci/check-% libcommon/README.md $(PRODUCT_SOURCES) $(BPF_SOURCES) $(PRODUCT_HEADERS)
	$(call say,LAYERS) $< && touch $@

format: lint-packages ## reformat all C in place
	@$(CLANG_FORMAT) -i $(C_SOURCES) $(CXX_SOURCES) $(HEADERS)

# $(call compile_command,SOURCE)
compile_command = {"directory": "$(CURDIR)", "file": "$(1)", \
                   "command": "clang $(subst ",\",$(strip $(call flags_for,$(1)))) -c $(1)"}
comma := ,

compile_commands.json: $(SKELETONS) ## tell editors how each file is compiled
	$(file >$@,[$(subst } {,}$(comma) {,$(foreach source,$(C_SOURCES),$(call compile_command,$(source))))])
	@echo 'Wrote $@'
