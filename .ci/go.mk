# Debian has one Go. The other layouts of its table, and of its runtime's structures, come from conda-forge.

GO_VERSIONS   ?= 1.16 1.17 1.22 1.26
GO_TOOLCHAINS := $(B)/go/toolchains

.PHONY: test-go-versions

test-go-versions: all $(B)/sanitized/bin/go_test $(GO_VERSIONS:%=$(GO_TOOLCHAINS)/%/bin/go) ## run the Go tests with other releases of Go (needs root and micromamba)
	@for version in $(GO_VERSIONS); do \
	    $(MAKE) --no-print-directory go-fixtures GO_FIXTURES=$(B)/go/fixtures/$$version \
	        GO='$(abspath $(GO_TOOLCHAINS))'/$$version/bin/go || exit; \
	done
	@export WHOLESTACK_BUILD='$(abspath $(B))'; for version in $(GO_VERSIONS); do \
	    echo "# Go $$version"; \
	    export GO_FIXTURES="$$WHOLESTACK_BUILD/go/fixtures/$$version"; \
	    CMOCKA_MESSAGE_OUTPUT=TAP $(B)/sanitized/bin/go_test || echo "not ok - go_test with Go $$version"; \
	    bats --tap tests/e2e/symbols_go.bats || echo "not ok - symbols_go.bats with Go $$version"; \
	done | awk '{ print; fflush() } /^ok / { passed++ } /^not ok / { failed++ } \
	    END { printf "%d passed, %d failed\n", passed, failed; exit !passed || failed }'

$(GO_TOOLCHAINS)/%/bin/go:
	@command -v micromamba >/dev/null || \
	    { echo 'Go $* comes from conda-forge: install micromamba and put it on PATH' >&2; exit 1; }
	micromamba create -q -y -p '$(abspath $(GO_TOOLCHAINS))/$*' -c conda-forge go-nocgo=$*
