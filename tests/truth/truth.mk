SEEDS ?= 1 200

.PHONY: test-truth
test-truth: all ## check stacks against generated programs' own records, for the first to the last of SEEDS (needs root)
	@PATH='$(abspath $(B))/bin':$$PATH tests/truth/check.py $(SEEDS)
