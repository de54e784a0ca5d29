# Builds every tool into build/bin. `make help` lists the targets.

VERSION := 0.1.0

PREFIX  ?= /usr/local
CFLAGS  ?= -O2 -g
# Looked up when a recipe needs them, because `make deps all` installs them on the way.
CLANG   ?= $(shell command -v clang-19 || echo clang)
BPFTOOL ?= $(shell PATH="$$PATH:/usr/sbin:/sbin" command -v bpftool || echo bpftool)

B := build

# A file whose name ends in an architecture's is built for that one alone.
ARCHES := x86_64 arm64
ARCH   := $(subst aarch64,arm64,$(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null || uname -m))))
for_this_arch = $(filter-out $(foreach other,$(filter-out $(ARCH),$(ARCHES)),%_$(other).c),$(1))
# $(call arch_macro,ARCH)
arch_macro = -D__TARGET_ARCH_$(1:x86_64=x86)

WARNINGS  := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2
C_DIALECT := -std=gnu11 -D_GNU_SOURCE -DWHOLESTACK_VERSION='"$(VERSION)"' -Ilibcommon -I. -isystem $(B)/skeletons
LIBS       = -lbpf -ldw -lelf $(CAPSTONE) -ldeflate -liberty -ljson-c -llzma -lmd -lresolv -lz -lzstd -pthread

# Relocating the shared capstone's tables for twelve architectures takes 3 ms and 2 MB at every start. So its
# archive is linked where there is one, and the architectures that we never ask for are kept out by naming them.
CAPSTONE_UNUSED := AArch64 ARM EVM M680X M68K Mips PPC Sparc SystemZ TMS320C64x XCore
CAPSTONE_FILE    = $(wildcard $(shell $(CC) $(LDFLAGS) -print-file-name=libcapstone.a))
CAPSTONE         = $(foreach name,$(CAPSTONE_UNUSED:=_global_init) $(CAPSTONE_UNUSED:=_option), \
                       -Xlinker --defsym=$(name)=0) $(or $(CAPSTONE_FILE),-lcapstone)

# The BPF target has no system headers of its own, so it borrows the host's <asm/types.h>.
BPF_DIALECT = -std=gnu11 -target bpf -mcpu=v3 $(call arch_macro,$(ARCH)) -I. \
              $(if $(SYSROOT),--sysroot=$(SYSROOT)) -idirafter $(SYSROOT)/usr/include/$(shell $(CC) -print-multiarch)
BPF_WARNINGS := -Wall -Wextra -Wconversion -Wshadow

# $(call files_under,DIRECTORIES,PATTERN), at any depth
files_under = $(sort $(shell find $(1) -type f -name '$(2)' 2>/dev/null))

# A tool is tools/NAME.c. If there is a bpf/NAME.bpf.c, it can include NAME.skel.h.
TOOLS       := $(basename $(notdir $(wildcard tools/*.c)))
LIB_SOURCES := $(call for_this_arch,$(call files_under,libcommon,*.c))
BPF_SOURCES := $(wildcard bpf/*.bpf.c)
PROGRAMS    := $(TOOLS:%=$(B)/bin/%)
SKELETONS   := $(BPF_SOURCES:bpf/%.bpf.c=$(B)/skeletons/%.skel.h)
MAN_PAGES   := $(wildcard man/*.[1-8])

# `make V=1` shows the commands.
say = $(if $(V),,@printf '  %-7s %s\n' $(1) $@;) mkdir -p $(@D);

# With `deps` among the goals, nothing is built before it is done, even under -j.
AFTER_DEPS := $(filter deps,$(MAKECMDGOALS))

.PHONY: all clean help
.DELETE_ON_ERROR:
.SECONDARY:

all: $(PROGRAMS) ## build the tools into build/bin

$(B)/bin/%: $(B)/obj/tools/%.o $(B)/libcommon.a
	$(call say,LINK) $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -Wl,--as-needed $(LIBS) $(LDLIBS)

$(B)/libcommon.a: $(LIB_SOURCES:%.c=$(B)/obj/%.o)
	$(call say,AR) rm -f $@ && $(AR) rcs $@ $^

$(B)/obj/%.o: %.c Makefile | $(AFTER_DEPS)
	$(call say,CC) $(CC) $(C_DIALECT) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BPF_SOURCES:bpf/%.bpf.c=$(B)/obj/tools/%.o): $(B)/obj/tools/%.o: $(B)/skeletons/%.skel.h

$(B)/bpf/%.debug.o: bpf/%.bpf.c Makefile | $(AFTER_DEPS)
	$(call say,BPF) $(CLANG) $(BPF_DIALECT) $(BPF_WARNINGS) -O2 -g -MMD -MP -c -o $@ $<

# Linking drops the DWARF and keeps the BTF.
$(B)/bpf/%.bpf.o: $(B)/bpf/%.debug.o
	$(call say,BPFLINK) $(BPFTOOL) gen object $@ $<

$(B)/skeletons/%.skel.h: $(B)/bpf/%.bpf.o
	$(call say,SKEL) $(BPFTOOL) gen skeleton $< name $*_bpf > $@

clean: ## remove everything that was built
	rm -rf $(B) compile_commands.json

help: ## list the targets
	@sed -n 's/^\([a-z0-9_.-]*\):.*## \(.*\)/\1|\2/p' $(filter-out $(B)/%,$(MAKEFILE_LIST)) | \
	    awk -F'|' '{ printf "  %-22s %s\n", $$1, $$2 }'

include $(wildcard .ci/*.mk tools/*.mk tools/*/*.mk tests/*.mk tests/*/*.mk)

# html.c embeds the page's files.
$(addsuffix /libcommon/formats/html/html.o,$(B)/obj $(SANITIZED) $(FUZZ)): $(wildcard libcommon/formats/html/page.* libcommon/formats/html/*.js)

-include $(call files_under,$(B)/bpf $(B)/obj $(SANITIZED) $(FUZZ)/libcommon $(FUZZ)/tests $(LINT),*.d)
