BENCH_FIXTURES := $(addprefix $(B)/fixtures/,chain load probed/hot ping_pong ping_pong-frame-pointers storm Shop.class libshop_jni.so)

.PHONY: bench
bench: all $(BENCH_FIXTURES) $(B)/bench/replay.so $(B)/rbspy/bin/rbspy $(B)/py-spy/bin/py-spy ## compare the tools with their peers (needs root; BENCH='--help' for options)
	@tools/packaging/install-packages test bench
	@WHOLESTACK_BUILD='$(abspath $(B))' python3 -B tests/bench/main.py $(BENCH)

.PHONY: bench-stacks
bench-stacks: $(B)/bin/profile ## whole and named shares on twenty real programs, beside perf (needs root)
	@tools/packaging/install-packages bench-stacks
	@WHOLESTACK_BUILD='$(abspath $(B))' python3 -B tests/bench/whole_stacks.py $(BENCH)

SOAK_MINUTES ?= 30

.PHONY: soak
soak: $(B)/bin/profile $(B)/fixtures/chain ## profile --last --push for SOAK_MINUTES (30), which must stay level and cheap (needs root)
	@WHOLESTACK_BUILD='$(abspath $(B))' python3 -B tests/bench/always_on.py $(SOAK_MINUTES)

$(B)/rbspy/bin/rbspy:
	$(call from_conda_forge,$(B)/rbspy,rbspy)

$(B)/py-spy/bin/py-spy:
	$(call from_conda_forge,$(B)/py-spy,py-spy)

$(B)/bench/replay.so: tests/bench/replay.c $(wildcard bpf/abi/*.h) libcommon/capture/channel.h
	$(call say,CC) $(CC) $(C_DIALECT) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -shared -fPIC -o $@ $<
