#!/usr/bin/env bats
# Go's pprof labels. `make test-go-versions` runs these with other releases too.

load helpers/common
load helpers/labels

# bats test_tags=kernel
@test "each event has its goroutine's labels, in plain, stripped and cgo programs" {
    forgo_preemption
    start_each "$(echo "$GO_TENANTS"-{plain,stripped,cgo})" nap 3
    trace_checkpoints
    expect_checkpoints 3 3
    expect_no_line log 'warning|label'
}

@test "Go tenants that use the CPU 3:1 come out so, also while they are in C" {
    start_each "$(echo "$GO_TENANTS"-{stripped,cgo})" burn 5
    watch_each profile -f -F 999 --labels tenant
    expect_own_tenants
    expect_three_to_one
    expect_stack '^tenant=acme;...;burn_in_c'
}

@test "Go tenants' waits in system calls are what the program measured" {
    start_each "$GO_TENANTS-plain" nap 5
    watch_each offcputime -f --labels tenant
    expect_own_tenants
    expect_measured_waits tenants-plain.out 5
}

@test "a goroutine has up to 16 labels, and those of its creator" {
    local count expected=('inherited: a=outer b=inner')
    start_each "$GO_TENANTS-plain" cases 30
    trace_checkpoints -v
    for count in 1 8 9 13 14 16; do
        expected+=("$count:$(seq 0 $((count - 1)) | sed 's/.*/ k&=v&/' | sort | tr -d '\n')")
    done
    expect_labels "${expected[@]}"
    expect_equal 60 "$(grep -Pc '^(17|300):( k([0-9]+)=v\3){16}$' labels)"
    expect_equal 60 "$(counter 'labels, cut')"
}

@test "a signal handler has the labels of the goroutine that it interrupts" {
    start_each "$GO_TENANTS-plain" cases 0
    watch_each stackcount -f --labels in t:syscalls:sys_enter_rt_sigreturn
    expect_line report '^in=handler;'
}

@test "Go 1.27 has its labels where 1.26 does" {
    grep -qa 'go1\.26' "$GO_TENANTS-plain" || skip "make test-go-versions has Go 1.26"
    perl -0777 -pe 's/go1\.26/go1.27/g' "$GO_TENANTS-plain" >next
    chmod +x next
    start_each ./next nap 3
    trace_checkpoints
    expect_checkpoints 1 3
}

@test "an unknown Go version gets a warning and no labels" {
    perl -0777 -pe 's/go1\.\d\d/go1.99/g' "$GO_TENANTS-plain" >future
    chmod +x future
    start_each ./future nap 1
    trace_checkpoints
    expect_labels acme: globex:
    expect_line log 'warning: .*future.*go1\.99'
}
