# $(call from_conda_forge,DIRECTORY,PACKAGES)
define from_conda_forge
@command -v micromamba >/dev/null || \
    { echo '$(2) comes from conda-forge: install micromamba and put it on PATH' >&2; exit 1; }
micromamba create -q -y -p '$(abspath $(1))' -c conda-forge $(2)
endef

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
	$(call from_conda_forge,$(GO_TOOLCHAINS)/$*,go-nocgo=$*)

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
	$(call from_conda_forge,$(PYTHONS)/$*,python$(if $(filter %t,$*),-freethreading)=$(*:t=) $(if $(filter %t,$*),,greenlet))

# Debian has one Java. The other layouts of HotSpot's structures come from conda-forge.

JAVA_VERSIONS ?= 11 21 25
JAVA_SUITES   := $(JAVA_VERSIONS:%=java-%)

.PHONY: test-java-versions java-version-fixtures

test-java-versions: all java-version-fixtures ## run the Java tests with other releases of Java (needs root and micromamba)
	@$(run_tests) $(JAVA_SUITES)

java-version-fixtures: $(B)/fixtures/Shop.class $(B)/fixtures/libshop_jni.so $(JAVA_VERSIONS:%=$(B)/java/%/bin/java)

$(B)/java/%/bin/java:
	$(call from_conda_forge,$(B)/java/$*,openjdk=$*)

# Debian has one Node.js. The other layouts of V8's objects come from conda-forge.

NODE_VERSIONS ?= 18 20 22 24
NODE_SUITES   := $(NODE_VERSIONS:%=node-%)

.PHONY: test-node-versions node-version-fixtures

test-node-versions: all node-version-fixtures ## run the JavaScript tests with other releases of Node.js (needs root and micromamba)
	@$(run_tests) $(NODE_SUITES)

node-version-fixtures: $(B)/fixtures/scale.node $(NODE_VERSIONS:%=$(B)/node/%/bin/node)

$(B)/node/%/bin/node:
	$(call from_conda_forge,$(B)/node/$*,nodejs=$*)

# Debian has one PHP. The others that conda-forge has are these.

PHP_VERSIONS ?= 8.1 8.5
PHP_SUITES   := $(PHP_VERSIONS:%=php-%)

.PHONY: test-php-versions php-version-fixtures

test-php-versions: all php-version-fixtures ## run the PHP tests with other releases of PHP (needs root and micromamba)
	@$(run_tests) $(PHP_SUITES)

php-version-fixtures: $(PHP_VERSIONS:%=$(B)/php/%/bin/php)

$(B)/php/%/bin/php:
	$(call from_conda_forge,$(B)/php/$*,php=$*)

# Debian has one Ruby. The other layouts of the VM's structures come from conda-forge.

RUBY_VERSIONS ?= 3.2 3.3 3.4 4.0
RUBY_SUITES   := $(RUBY_VERSIONS:%=ruby-%)

.PHONY: test-ruby-versions ruby-version-fixtures

test-ruby-versions: all ruby-version-fixtures ## run the Ruby tests with other releases of Ruby (needs root and micromamba)
	@$(run_tests) $(RUBY_SUITES)

ruby-version-fixtures: $(RUBY_VERSIONS:%=$(B)/ruby/%/bin/ruby)

$(B)/ruby/%/bin/ruby:
	$(call from_conda_forge,$(B)/ruby/$*,ruby=$*)
