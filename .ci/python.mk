# Debian has one Python. The other layouts of the interpreter's structures come from conda-forge.

PYTHON_VERSIONS      ?= 3.8 3.9 3.10 3.11 3.12 3.13 3.14
PYTHON_FREE_THREADED ?= 3.14t
PYTHONS              := $(abspath $(B))/python

.PHONY: test-python-versions

test-python-versions: all $(B)/sanitized/bin/python_lines_test $(B)/fixtures/line_tables.py $(patsubst %,$(PYTHONS)/%/bin/python3,$(PYTHON_VERSIONS) $(PYTHON_FREE_THREADED)) ## run the Python tests with other releases of Python (needs root and micromamba)
	@$(run_tests) $(addprefix python-,$(PYTHON_VERSIONS) $(PYTHON_FREE_THREADED))

$(PYTHONS)/%/bin/python3:
	@command -v micromamba >/dev/null || \
	    { echo 'Python $* comes from conda-forge: install micromamba and put it on PATH' >&2; exit 1; }
	micromamba create -q -y -p '$(PYTHONS)/$*' -c conda-forge python$(if $(filter %t,$*),-freethreading)=$(*:t=) $(if $(filter %t,$*),,greenlet)
