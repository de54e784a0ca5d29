# Shorthands for the tests of profile. Fast sampling lets the fixtures be brief.

# sample ARG...: runs profile to a good end, with folded output.
sample() {
    run_tool profile -f -F "$RATE" "$@"
    expect_status 0
}

# start_sampling ARG...: the same in the background. Returns once the probes are live.
start_sampling() {
    start_tool profile -f -F "$RATE" "$@"
}
