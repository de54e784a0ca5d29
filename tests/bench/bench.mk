.PHONY: bench
bench: all $(B)/fixtures/ping_pong $(B)/fixtures/ping_pong-frame-pointers ## compare the tools with their peers (needs root; BENCH='--help' for options)
	@.ci/install-packages test bench
	@WHOLESTACK_BUILD='$(abspath $(B))' python3 -B tests/bench/main.py $(BENCH)
