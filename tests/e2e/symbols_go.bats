#!/usr/bin/env bats
# Go programs get names and whole stacks from their own table. The expected chains are those in fixtures/go.

load helpers/common
load helpers/profile

GO_FIXTURES=${GO_FIXTURES:-$FIXTURES/go}

# Between Go's two calling conventions there may be a wrapper, which bears the name of its target.
GO_MAIN='^[^;]+;runtime.goexit;runtime.main;main.main'
TO_C='runtime.cgocall(;runtime.asmcgocall)+'
FROM_C='crosscall2;runtime.cgocallback;...;main.calledBack'
GO_ROOT='^[^;]+;(runtime\.(goexit|mstart|mcall|morestack|rt0_go|clone)|_rt0_a(md|rm)64\w*)'

# sample_go PROGRAM MODE: the stacks are of user space alone, and whole.
sample_go() {
    sample -U -- "$GO_FIXTURES/$1" "$2"
    expect_whole_stacks
}

# expect_go_chain PROGRAM: `middle` and `mix` are inlined.
expect_go_chain() {
    sample_go "$1" chain
    expect_every main.burn "$GO_MAIN;main.outer;main.middle;main.inner;main.burn"
    expect_stack 'main.burn;main.mix$'
}

# Of all frames in all samples, at least 99% have names.
expect_named_frames() {
    perl -ne '
        my ($root, @frames) = split /;/, s/ (\d+)$//r;
        my $count = $1;
        $all += $count * @frames;
        $nameless += $count * grep { /^\[/ } @frames;
        END { $all && $nameless * 100 <= $all or die "$nameless of $all frames are nameless\n" }
    ' report
}

# At least 99% of the stacks start at one of Go's roots. Samples in the exec and the exit have no user stack at
# all, and their number depends on the machine.
expect_go_roots() {
    expect_share 0 10 '^[^;]+$'
    sed -i '/;/!d' report
    expect_share 99 100 "$GO_ROOT"
}

# bats test_tags=kernel
@test "a stripped Go program has names, inlined frames and whole stacks" {
    expect_go_chain plain-stripped
    expect_named_frames
    expect_go_roots
}

@test "so does one that is position-independent, or linked by gcc, and has no section headers" {
    for program in pie-bare cgo-bare cgo-pie-bare; do
        expect_go_chain "$program"
    done
}

@test "a Go program with DWARF has the same stacks" {
    expect_go_chain plain
}

@test "the collector's work on the thread's stack has its goroutine's callers" {
    sample_go plain-stripped collect
    expect_every runtime.gcBgMarkWorker.func2 '^[^;]+;runtime.goexit;...;runtime.gcBgMarkWorker(;runtime.systemstack)+'
    expect_every main.tree "$GO_MAIN;main.collect;main.tree"
    expect_named_frames
    expect_go_roots
}

@test "growing a goroutine's stack is charged to the function that outgrew it" {
    sample_go plain-stripped grow
    expect_stack '^[^;]+;runtime.goexit;main.grow.func1;...;main.descend;runtime.morestack;runtime.newstack'
}

# bats test_tags=native
@test "a sample in the middle of a stack switch is not blamed on memory" {
    TIME_SCALE=3 sample -U -v -F 4999 -- "$GO_FIXTURES/plain-stripped" yield
    expect_line log 'truncated, Go stack switch: '
}

# bats test_tags=kernel
@test "a call from Go to the vDSO has its callers" {
    sample_go plain-stripped clock
    expect_stack "$GO_MAIN;main.clock;time.Now;...;[^;]*(vdso|clock_gettime)[^;]*"
}

@test "Go's signal handler has the code that it interrupted" {
    for program in plain-stripped cgo; do
        sample_go "$program" signals
        expect_stack "$GO_MAIN;main.signals;syscall.RawSyscall;...;runtime.(sigtramp|cgoSigtramp)"
    done
}

@test "a call that a signal handler forged has the instruction that it interrupted" {
    sample_go plain-stripped fault
    expect_every runtime.gopanic "$GO_MAIN;main.faults;main.survive;main.load;runtime.sigpanic"
}

# bats test_tags=kernel
@test "C that Go called has C names and Go callers" {
    sample_go cgo c
    expect_every c_burn "$GO_MAIN;main.callC;...;$TO_C;...;c_outer;c_burn"
}

# bats test_tags=native
@test "a C function whose name was stripped gets none of Go's" {
    sample_go cgo-stripped c
    expect_share 80 100 "$GO_MAIN;main.callC;...;$TO_C(;(?!runtime|main)[^;]+)+;\[cgo-stripped\+0x\w+\]\$"
}

@test "--no-native leaves Go's frames, and one for the C that they called" {
    sample -U --no-native -- "$GO_FIXTURES/cgo" c
    expect_stack "$GO_MAIN;main.callC;...;$TO_C;\[cgo\]\$"
    expect_no_stack 'c_outer|c_burn'
}

@test "nested callbacks from C have every frame of both languages" {
    local there_and_back="...;$TO_C;...;c_calls_back;calledBack;$FROM_C"

    sample_go cgo callback
    expect_every main.burn "$GO_MAIN;main.callBack;$there_and_back;$there_and_back;main.burn"
    expect_every c_burn "$GO_MAIN;main.callBack;$there_and_back;$there_and_back;...;c_outer;c_burn"
}

@test "Go that a C thread called goes back to that thread's root" {
    sample_go cgo c-thread
    expect_every main.burn "$THREAD;c_thread;calledBack;$FROM_C;main.burn"
}

@test "a stripped Go plugin has names, inlined frames and whole stacks" {
    LIBRARY=$GO_FIXTURES/plugin.so sample_go opens-plugin chain
    expect_every fixture.burn "$GO_MAIN;...;fixture.outer;fixture.middle;fixture.inner;fixture.burn"
    expect_stack 'fixture.burn;fixture.mix$'
}

@test "so has Go as a library of a C program, also in the vDSO, where no register holds the goroutine" {
    local program lines entry="$MAIN;RunMode;crosscall2;runtime.cgocallback;...;main.RunMode;main.main"
    for program in opens-c-shared links-c-archive; do
        start_gathering -U -- env TIME_SCALE=1000 LIBRARY="$GO_FIXTURES/c-shared.so" "$GO_FIXTURES/$program" clock
        gather "$entry;main.clock;time.Now;...;[^;]*(vdso|clock_gettime)[^;]*"
        # Until the tool had looked at the library, it could not find the goroutine.
        lines=$(wc -l <report)
        wait_until has_samples $(($(samples) + 300))
        end_command
        sed -i "1,${lines}d" report
        expect_share 0 10 "$TRUNCATED"
    done
}
