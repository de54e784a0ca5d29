#!/usr/bin/env bats
# The first few seeds of `make test-truth`.
# bats file_tags=native

load helpers/common

@test "stacks and counts are those that generated programs record of themselves" {
    "$BATS_TEST_DIRNAME/../truth/check.py" 8 10
}
