# The receiver needs OpenTelemetry's Python bindings, which Debian lacks.

.PHONY: test-push push-fixtures

test-push: all fixtures push-fixtures ## push to a receiver on OpenTelemetry's bindings (needs root and micromamba)
	@$(run_tests) push

push-fixtures: $(B)/otlp-bindings/bin/python3

$(B)/otlp-bindings/bin/python3:
	$(call from_conda_forge,$(B)/otlp-bindings,opentelemetry-proto=1.45)
