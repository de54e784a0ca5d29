#!/usr/bin/env bats
# Custom labels and OpenTelemetry's thread context: where they are found, and how they are read.

load helpers/common
load helpers/labels

# expect_found_in KIND...
expect_found_in() {
    start_each "${*/#/$LABELLED/}" nap 2
    trace_checkpoints
    expect_checkpoints $# 2
    expect_no_line log 'warning|label'
}

repeated() {
    perl -e 'print $ARGV[0] x $ARGV[1]' "$1" "$2"
}

@test "labels in a program are found however it is linked and aligned, with glibc and musl" {
    expect_found_in {glibc,musl}-{program,aligned,no-pie,static,stripped}
}

@test "labels in a library are found by each TLS model, also after dlopen, with glibc and musl" {
    readelf --wide --relocs "$LABELLED"/libglibc-{tlsdesc,initial-exec,global-dynamic}.so >relocations
    expect_equal "$TLS_RELOCATIONS" \
        "$(sed -En 's/.*R_(X86_64|AARCH64)_(TLSDESC|TPOFF64|TLS_TPREL64|(TLS_)?DTPMOD64) .*current_set.*/\2/p' relocations | xargs)"
    expect_found_in {glibc,musl}-{tlsdesc,initial-exec,global-dynamic,symbolic} \
        {glibc,musl}-{tlsdesc,tlsdesc-large,global-dynamic}-dlopen
}

@test "another ABI version gets one warning and no labels" {
    start_each "$LABELLED/glibc-abi-2" nap 1
    trace_checkpoints
    expect_labels acme: globex:
    expect_equal 1 "$(grep -c 'warning: .*glibc-abi-2.*ABI version 2' log)"
}

@test "labels are not looked for unless the output or a filter uses them" {
    start_each "$LABELLED/glibc-abi-2" nap 1
    watch_each stackcount -f --labels comm,cgroup "$CHECKPOINT"
    expect_no_line log warning
}

# bats test_tags=kernel
@test "the ABI's rules hold, and ids get one spelling" {
    local ids="span_id=$SPAN trace_id=$ACME_TRACE"
    start_each "$LABELLED/cases"
    trace_checkpoints
    expect_labels 'null set:' 'empty set:' 'null key: a=1' 'repeated key: a=first b=2' 'empty value: a=' \
        'no terminator: a=12' 'built-in key: app.pid=mine' 'untouched constant: a=cold' \
        "datadog: $ids" "spaced: $ids" "underscored: $ids"
}

@test "labels past the limits are cut between characters, wild pointers give none, and both are counted" {
    local sixteen longest
    sixteen=$(printf ' k%03d=v' {0..15}) longest="$(repeated x 64)=$(repeated x 128)"
    start_each "$LABELLED/cases"
    trace_checkpoints -v
    sed -i -E 's/"message":"(cut|wild): /"message":"\1 /' report
    expect_labels "16 labels:$sixteen" "cut 17 labels:$sixteen" "cut huge count:$sixteen" \
        "longest: $longest" "cut too long: $longest" "cut huge sizes: $longest" \
        "cut euros: $(repeated € 21)=$(repeated € 42)" \
        'end of page: a=ee' 'wild past the page:' 'wild set:' 'wild storage:' 'wild key: b=2' \
        'wild value: b=2' 'wild kernel:'
    expect_equal "$(grep -c '^cut' labels)" "$(counter 'labels, cut')"
    expect_equal "$(grep -c '^wild' labels)" "$(counter 'labels, unreadable')"
}

@test "binary bytes in labels break no line of the report, or of the closing line that lists their keys" {
    start_each "$LABELLED/cases"
    watch_each stackcount -f --labels a,nope "$CHECKPOINT"
    expect_line report '^a=x:y\\x0az\\x00\\xff\\x1b"_7;nope=\(none\);.*;show;.* 1$'
    expect_equal '' "$(grep -Ev '^a=[^;]*;nope=\(none\);.* [0-9]+$' report)"
    expect_equal 2 "$(wc -l <log)"
    expect_no_line log $'[\033\376]'
    expect_flame_graph
}

# bats test_tags=kernel
@test "OpenTelemetry records give their ids, and attributes under the names in the process context" {
    local ids="span_id=$SPAN trace_id=$ACME_TRACE" acme="span_id=$SPAN tenant=acme trace_id=$ACME_TRACE"
    start_each "$LABELLED/otel"
    start_tool trace -v --format json "$CHECKPOINT \"%s\", args->filename" -p "$PIDS"
    open_gate otel
    wait_until grep -q '"wild"' report
    touch go-on
    wait_until grep -q '"late key"' report
    finish_tool INT
    expect_labels "ids: $ids" "attributes: route=/x $acme" 'no trace: tenant=acme' 'not valid:' 'wild:' \
        "repeated key: ${acme/acme/new}" "partial entry: $acme" "unknown index: $acme" "late key: late=yes $ids"
    expect_equal 2 "$(counter 'labels, unreadable')"
}

@test "the example in the manual compiles, and shows what the manual says" {
    local page=$BATS_TEST_DIRNAME/../../man/wholestack-labels.7
    sed -n '/^#include/,/^\.Ed/p' "$page" | sed '$d' >server.c
    sed -n '/^cc /,/^\.Ed/p' "$page" | sed '$d; s/^cc /&-Wall -Wextra -Werror /' >commands
    run_tool sh -e commands
    expect_status 0
    # Its first samples may come before its labels are located.
    expect_stack '^tenant=globex;...;main'
    (($(samples tenant=acme) > $(samples tenant=globex)))
}
