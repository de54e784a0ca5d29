#!/usr/bin/env bats
# A time namespace shifts the tools' own clock, but not the one that BPF and perf stamp events with.
# bats file_tags=kernel

load helpers/common
load helpers/offcputime

# shifted SECONDS COMMAND...: runs the tool to a good end, with its clocks so far ahead.
shifted() {
    run_tool unshare --time --monotonic "$1" --boottime 5000 "${@:2}"
    expect_status 0
}

@test "offcputime times waits with its clock ahead, and behind" {
    local seconds
    for seconds in 1000 -2; do
        shifted "$seconds" offcputime -f -- "$FIXTURES/twins/castor" 40
        expect_measured castor "$MAIN;run_twin;castor"
    done
}

@test "profile and stackcount find each event's mappings with their clocks ahead" {
    cp "$FIXTURES/chain" .
    shifted 1000 profile -f -F "$RATE" -- ./chain
    expect_every burn "$MAIN;$CHAIN"
    shifted 1000 --fork stackcount -f ./chain:burn -- ./chain 1
    expect_equal 1 "$(samples "$MAIN;$CHAIN")"
}

@test "trace's times are those of the run and of the calendar" {
    local before=$EPOCHSECONDS
    cp "$FIXTURES/chain" .
    shifted 1000 trace -t ./chain:burn -- ./chain 1
    expect_between 0 $((EPOCHSECONDS - before + 1)) "$(awk '/burn/ { print int($1) }' report)"
    shifted 1000 trace -t -u ./chain:burn -- ./chain 1
    expect_between "$before" "$EPOCHSECONDS" "$(awk '/burn/ { print int($1) }' report)"
}
