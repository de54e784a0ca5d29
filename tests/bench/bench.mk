BENCH_FIXTURES := $(addprefix $(B)/fixtures/,chain load ping_pong ping_pong-frame-pointers storm)

.PHONY: bench
bench: all $(BENCH_FIXTURES) ## compare the tools with their peers (needs root; BENCH='--help' for options)
	@tools/packaging/install-packages test bench
	@WHOLESTACK_BUILD='$(abspath $(B))' python3 -B tests/bench/main.py $(BENCH)
