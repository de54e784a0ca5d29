.PHONY: deps
deps: ## install the missing Debian packages for building, the demo and the tests
	@.ci/install-packages build test
