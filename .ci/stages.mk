# The stages of .ci/run that are several targets at once.

.PHONY: ci-background ci-matrix

# All that needs a CPU and traces nothing, which can therefore run beside the tests.
ci-background: lint $(addprefix $(B)/guest/,6.1 6.12 6.1.170) example-fixtures go-version-fixtures python-version-fixtures java-version-fixtures \
               node-version-fixtures ruby-version-fixtures php-version-fixtures push-fixtures

# One run for all, with the longest jobs first, so that both lanes stay busy to the end.
ci-matrix:
	@$(run_tests) 6.1 6.12-core 6.1.170 push $(EXAMPLE_SUITES) $(GO_SUITES) $(PYTHON_SUITES) $(JAVA_SUITES) $(NODE_SUITES) $(RUBY_SUITES) $(PHP_SUITES)
