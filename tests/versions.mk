# Debian has one Go. The other layouts of its table, and of its runtime's structures, come from conda-forge.

GO_VERSIONS   ?= 1.16 1.17 1.22 1.26
GO_TOOLCHAINS := $(B)/go/toolchains

# These move a goroutine's labels, and change nothing else that we read.
GO_LABEL_VERSIONS ?= 1.23 1.24 1.25
GO_ALL_VERSIONS   := $(sort $(GO_VERSIONS) $(GO_LABEL_VERSIONS))

# $(call build_with_each_go,VERSIONS,TARGET)
build_with_each_go = for version in $(1); do \
    $(MAKE) --no-print-directory $(2) GO_FIXTURES=$(B)/go/fixtures/$$version \
        GO='$(abspath $(GO_TOOLCHAINS))'/$$version/bin/go || exit; \
    done

GO_SUITES := $(GO_VERSIONS:%=go-%) $(GO_ALL_VERSIONS:%=go-labels-%)

.PHONY: test-go-versions go-version-fixtures

test-go-versions: all go-version-fixtures ## run the Go tests with other releases of Go (needs root and micromamba)
	@$(run_tests) $(GO_SUITES)

go-version-fixtures: $(B)/sanitized/bin/go_test $(GO_ALL_VERSIONS:%=$(GO_TOOLCHAINS)/%/bin/go)
	@$(call build_with_each_go,$(GO_VERSIONS),go-fixtures)
	@$(call build_with_each_go,$(GO_ALL_VERSIONS),go-label-fixtures)

$(GO_TOOLCHAINS)/%/bin/go:
	@command -v micromamba >/dev/null || \
	    { echo 'Go $* comes from conda-forge: install micromamba and put it on PATH' >&2; exit 1; }
	micromamba create -q -y -p '$(abspath $(GO_TOOLCHAINS))/$*' -c conda-forge go-nocgo=$*

# Debian has one Python. The other layouts of the interpreter's structures come from conda-forge.

PYTHON_VERSIONS      ?= 3.8 3.9 3.10 3.11 3.12 3.13 3.14
PYTHON_FREE_THREADED ?= 3.14t
PYTHONS              := $(abspath $(B))/python
PYTHON_SUITES        := $(addprefix python-,$(PYTHON_VERSIONS) $(PYTHON_FREE_THREADED))

.PHONY: test-python-versions python-version-fixtures

test-python-versions: all python-version-fixtures ## run the Python tests with other releases of Python (needs root and micromamba)
	@$(run_tests) $(PYTHON_SUITES)

python-version-fixtures: $(B)/sanitized/bin/python_lines_test $(B)/fixtures/line_tables.py \
                         $(PYTHON_SUITES:python-%=$(PYTHONS)/%/bin/python3)

$(PYTHONS)/%/bin/python3:
	@command -v micromamba >/dev/null || \
	    { echo 'Python $* comes from conda-forge: install micromamba and put it on PATH' >&2; exit 1; }
	micromamba create -q -y -p '$(PYTHONS)/$*' -c conda-forge python$(if $(filter %t,$*),-freethreading)=$(*:t=) $(if $(filter %t,$*),,greenlet)
