#!/usr/bin/env bats
# What was made with the last release, whose tools are in $RELEASED_BIN, gives the same results now.

load ../e2e/helpers/common
load ../e2e/helpers/store

# run_script NAME TOOLS: always in the same directory, since some results have its path.
run_script() {
    mkdir "$BATS_FILE_TMPDIR/work"
    cd "$BATS_FILE_TMPDIR/work" || return
    built c c++
    cp "$SEALED/go" "$FIXTURES"/chain{,-frame-pointers} .
    PATH=$2:$PATH "$BATS_TEST_DIRNAME/script"
    cd .. && mv work "$1"
}

setup_file() {
    run_script released "${RELEASED_BIN:?}"
    run_script present "$BIN"
    export RELEASED=$BATS_FILE_TMPDIR/released PRESENT=$BATS_FILE_TMPDIR/present
}

# By the source of fixtures/sealed/sealed.c.
expect_calls_of_leaf() {
    expect_equal 7 "$(samples "$MAIN;outer;middle;leaf$")"
    expect_equal 3 "$(samples "$MAIN;leaf$")"
    expect_equal 10 "$(samples)"
}

@test "the script works with the released tools" {
    cd "$RELEASED/results"
    expect_equal 'a command that fails:status 7
a missing recording:status 1
a wrong option:status 2
a wrong probe:status 1' "$(grep '^status [^0]' -- *)"
    expect_line 'stackcount -f' ';main;outer;middle;leaf 7$'
    expect_line 'stackcount as pprof' '^ +7 +leaf$'
    expect_line 'profile -f' ";$CHAIN $"
    expect_line 'stackbuildid -f' ';outer;middle;inner;burn $'
    expect_line 'offcputime -f' 'nanosleep'
    expect_line 'trace' ' 4000000 turns$'
}

@test "each of its commands prints the same now, and has the same status" {
    diff --unified --recursive "$RELEASED/results" "$PRESENT/results"
}

@test "the release's raw folded text, pprof and JSON are named from the release's store" {
    for tool in symbolize stackview; do
        for file in raw.folded raw.pb.gz raw.json; do
            succeed "$tool" -f -s "$RELEASED/recordings/store" "$RELEASED/recordings/$file"
            expect_calls_of_leaf
        done
    done
}

@test "the release's samples get the names that it gives them" {
    set -- -s "$RELEASED/recordings/store" "$RELEASED/recordings/samples.pb.gz"
    "$RELEASED_BIN/symbolize" "$@" >expected
    succeed symbolize "$@"
    expect_stack "$MAIN;$CHAIN"
    diff expected report
}

@test "the release's JSON keeps its names, its unit and its total" {
    succeed stackview -f "$RELEASED/recordings/named.json"
    expect_calls_of_leaf

    succeed stackview --format json "$RELEASED/recordings/waits.json"
    totals='select(.type == "totals") | "\(.reported) \(.unit)"'
    expect_line <(jq -r "$totals" report) '^[1-9][0-9]+ nanoseconds$'
    expect_equal "$(jq "$totals" "$RELEASED/recordings/waits.json")" "$(jq "$totals" report)"
}

@test "the release's store has all that a new upload would add" {
    cp -r "$RELEASED/recordings/store" .
    upload "$RELEASED/build"
    expect_equal 2 "$(grep -c '^skipped ' report)"
    diff --recursive "$RELEASED/recordings/store" store
}
