#!/usr/bin/env bats
# Code that moves its stack in ways that unwind data does not tell, with a probe on every instruction.
# At a function's first instruction its callers are plain to see, so those are what the others must have.

load helpers/common
load helpers/trace
load helpers/instructions

# check_go PROGRAM MODE FUNCTION...
check_go() {
    local function
    cp "$FIXTURES/go/$1" .
    for function in "${@:3}"; do
        TIME_SCALE=1 probe_every_instruction "./$1" "$function" "./$1" "$2"
        expect_true_callers
    done
}

@test "Go's switches between a goroutine and the scheduler never give a wrong caller" {
    check_go plain yield runtime.mcall gogo
}

@test "nor do its calls on the thread's stack, or its growing of a stack" {
    check_go plain grow runtime.systemstack.abi0 runtime.morestack.abi0
}

@test "nor do its calls to C, or C's calls back" {
    check_go cgo callback runtime.asmcgocall.abi0 runtime.cgocallback.abi0
}

@test "the way from a PLT to the lazy binder has the callers of the function that is bound" {
    use calls
    objcopy --add-symbol plt_header=.plt:0,function,global calls
    set_symbol_size calls plt_header 32
    probe_every_instruction ./calls plt_header ./calls nap
    expect_true_callers
    expect_no_line hits truncated
}
