.PHONY: test-packages test-fresh-root

run_shipping_tests := WHOLESTACK_BUILD='$(abspath $(B))' bats --tap

test-packages: static deb fixtures ## try the static tools beside only busybox, and the package in a fresh Debian (needs root)
	@$(run_shipping_tests) tests/shipping/static.bats tests/shipping/deb.bats

test-fresh-root: ## run the README's two commands on a clone, in a fresh Debian (needs root)
	@tools/packaging/install-packages shipping
	@$(run_shipping_tests) tests/shipping/fresh_root.bats
