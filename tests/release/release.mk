.PHONY: test-release

RELEASE := 523566b
RELEASE_TREE := $(B)/release/$(RELEASE)

test-release: all fixtures $(RELEASE_TREE)/build/bin ## build the last release from git, and compare its results with ours (needs root)
	@WHOLESTACK_BUILD='$(abspath $(B))' RELEASED_BIN='$(abspath $(RELEASE_TREE))/build/bin' bats --tap tests/release

# Its own Makefile builds it, aside, so that a failed build leaves nothing that looks finished.
$(RELEASE_TREE)/build/bin: | $(AFTER_DEPS)
	rm -rf $(RELEASE_TREE) $(RELEASE_TREE).part && mkdir -p $(RELEASE_TREE).part
	git archive --output $(RELEASE_TREE).part/source.tar $(RELEASE)
	tar -x -f $(RELEASE_TREE).part/source.tar -C $(RELEASE_TREE).part
	$(MAKE) -C $(RELEASE_TREE).part B=build all
	mv $(RELEASE_TREE).part $(RELEASE_TREE)
