#!/usr/bin/env bats
# Applications' labels in each tool, and the choice among them.

load helpers/common
load helpers/labels

# bats test_tags=kernel
@test "profile gives each sample its thread's tenant" {
    start_each "$LABELLED/glibc-aligned $LABELLED/musl-global-dynamic $GO_TENANTS-plain" burn 6
    watch_each profile -f -F "$RATE" --labels comm,tenant
    expect_own_tenants comm=glibc-aligned
    expect_own_tenants 'comm=musl-[^;]+'
    expect_own_tenants comm=tenants-plain
}

@test "offcputime gives each wait its thread's tenant" {
    start_each "$LABELLED/glibc-tlsdesc $GO_TENANTS-plain" nap 4
    watch_each offcputime -f --labels comm,tenant
    expect_own_tenants comm=glibc-tlsdesc
    expect_own_tenants comm=tenants-plain
}

@test "stackcount counts a function's calls by tenant" {
    start_each "$LABELLED/glibc-initial-exec" nap 4
    watch_each stackcount -f --labels tenant "$LABELLED/glibc-initial-exec:nap"
    expect_equal '8 8 16' "$(samples '^tenant=acme;...;for_acme') $(samples '^tenant=globex;...;for_globex') $(samples)"
}

@test "tenants that use the CPU 3:1 on shared threads come out so" {
    start_each "$LABELLED/glibc-program" burn 10
    watch_each profile -f -F "$RATE" --labels tenant
    expect_own_tenants
    expect_three_to_one
}

@test "tenants' waits are what the program measured" {
    start_each "$LABELLED/glibc-program" nap 10
    watch_each offcputime -f --labels tenant
    expect_own_tenants
    expect_measured_waits glibc-program.out 10
}

@test "a wait that outlasts the run has its labels" {
    start_each "$LABELLED/musl-tlsdesc" repeat acme
    open_gate musl-tlsdesc
    wait_until grep -q nanosleep "/proc/$PIDS/wchan"
    kill -STOP "$PIDS"
    wait_until grep -q 'T (stopped)' "/proc/$PIDS/status"
    start_tool offcputime -f --labels tenant -p "$PIDS"
    finish_tool INT
    expect_every main '^tenant=acme'
}

@test "--where takes a trace id in capitals, and counts the other events as filtered out" {
    start_each "$LABELLED/glibc-program" burn 6
    watch_each profile -v -f -F "$RATE" --where "trace_id=${GLOBEX_TRACE^^}"
    expect_stack for_globex
    expect_no_stack for_acme
    expect_between "$ENOUGH" $((1000 * ${TIME_SCALE:-1})) "$(counter 'filtered out')"
    expect_balanced_counters
}

@test "--where takes a whole traceparent, for the trace and for the span" {
    local parent=00-$ACME_TRACE-$SPAN-01
    start_each "$LABELLED/cases"
    watch_each trace --where "trace_id=$parent" --where "span_id=$parent" --labels SpanId,span_id \
        "$CHECKPOINT \"%s\", args->filename"
    expect_equal "$(printf "span_id=$SPAN %s\n" datadog spaced underscored)" "$(grep -o 'span_id=.*' report)"
}

@test "the closing line names a key that never appeared, and lists those that did" {
    start_each "$LABELLED/glibc-program" nap 1
    watch_each offcputime -f --labels tennant --where customer=acme
    expect_line log "no event had the label 'tennant' or 'customer' \(there are: .*, tenant, trace_id\)"
}

@test "past the cap, new ids read (other), with a warning, and the tenant and the total stay right" {
    start_each "$LABELLED/glibc-program" flood 2000 100
    watch_each stackcount -v -K -f --hash-storage-size 1400 --labels tenant,trace_id "$CHECKPOINT"
    expect_line log 'warning: too many distinct label values'
    expect_equal 2000 "$(counter reported)"
    awk -F '[; ]' '$1 == "tenant=acme" { all += $NF; if ($2 == "trace_id=(other)") other += $NF; else most += $NF > 1 }
        END { print all, other, most }' report >sums
    expect_equal "$(counter reported) $(counter 'labels, folded') 0" "$(<sums)"
}
