#!/usr/bin/env bats
# A probe that can miss calls, or count too many, either gets them right or says so.

load helpers/common
load helpers/trace

FIVE_TICKS=('tick 0' 'tick 1' 'tick 2' 'tick 3' 'tick 4')

# bats test_tags=kernel
@test "-p finds the calls of a process whose main thread has exited" {
    use evasive
    start_gated app ./evasive thread gate ticks
    start_tool trace -p $! 'r:./evasive:tick "%d", arg1'
    open_gate app
    finish_tool
    expect_events "${FIVE_TICKS[@]}"
    expect_no_line log warning
}

# bats test_tags=kernel
@test "-p misses no call when the main thread exits during the run" {
    has_kernel_function uprobe_unregister_nosync || skip "this kernel takes the probes away with that thread"
    use evasive
    start_gated app ./evasive gate thread ticks
    start_tool trace -p $! './evasive:tick "%d", arg1'
    open_gate app
    finish_tool
    expect_events "${FIVE_TICKS[@]}"
    expect_no_line log warning
}

# bats test_tags=guest
@test "a kernel function that also has a copy of the compiler's is warned of" {
    local name
    name=$(perl -ne '$plain{$1} = 1 if / T (vfs_\w+|tcp_\w+)$/; $split{$1} = 1 if / t (\w+)\.part\.0$/;
                     END { print((grep $split{$_}, sort keys %plain)[0]) }' /proc/kallsyms)
    run_tool trace "$name" -- true
    expect_line log "^trace: warning: the kernel also has $name.part.0, "
}

# has_breakpoint PID FUNCTION: the process's copy of that function of ./evasive differs from the file's.
has_breakpoint() {
    local thread
    for thread in /proc/"$1"/task/*; do
        perl -e 'my ($thread, $at) = ($ARGV[0], hex $ARGV[1]);
                 open my $maps, "<", "$thread/maps" or exit 1; my ($base) = <$maps> =~ /^(\w+)/ or exit 1;
                 open my $memory, "<", "$thread/mem" or exit 1; sysseek $memory, hex($base) + $at, 0;
                 open my $file, "<", "evasive"; sysseek $file, $at, 0;
                 exit(sysread($memory, $a, 4) && sysread($file, $b, 4) && $a ne $b ? 0 : 1)' \
            "$thread" "$(nm evasive | sed -n "s/ T $2\$//p")" && return
    done
    return 1
}

# bats test_tags=kernel
@test "-p puts its probes back when another thread execs, and says that there was a gap" {
    use evasive
    mkfifo second.gate
    start_gated app ./evasive gate thread exec second.gate gate ticks
    local app=$!
    start_tool trace -p $app './evasive:tick "%d", arg1'
    open_gate app
    wait_until awk 'END { exit NR != 2 }' app.out
    wait_until grep -q "warning: the kernel took the probes out of process $app when a thread" log
    wait_until has_breakpoint $app tick
    open_gate second
    finish_tool
    expect_events "${FIVE_TICKS[@]}"
}

@test "inlined copies of a function are counted in a warning, and one that has only those is explained" {
    use evasive
    run_tool trace './evasive:account "%d", arg1' ./evasive:tick -- ./evasive inlined
    expect_events 'account 3'
    expect_line log '^trace: warning: account has 2 inlined copies, as in inlined, '
    expect_equal 1 "$(grep -c warning log)"
    expect_refusal ./evasive:nowhere 'nowhere is inlined wherever .* such as inlined$'
    expect_refusal ./evasive:zzz 'has no function zzz; trace --list'
}

@test "so are those that split DWARF describes, and its absence is not taken for theirs" {
    use evasive-split
    expect_refusal ./evasive-split:nowhere 'it may have been inlined'
    use evasive-split-{evasive,fixture}.dwo
    expect_refusal ./evasive-split:nowhere 'nowhere is inlined wherever .* such as inlined$'
    run_tool trace ./evasive-split:account -- ./evasive-split inlined
    expect_line log '^trace: warning: account has 2 inlined copies, as in inlined, '
}

@test "so are those in a stripped Go program" {
    use greeter-stripped
    run_tool trace './greeter-stripped:main.double "%d", arg1' -- ./greeter-stripped
    expect_events 'main.double 2'
    expect_line log '^trace: warning: main.double has 1 inlined copy, as in main.main, '
}

@test "a parameter that only split DWARF names is refused with the cause" {
    use evasive evasive-split evasive-split-{evasive,fixture}.dwo
    expect_refusal './evasive-split:account (amount)' 'unknown name amount; .* missing or split, .* arg1'
    expect_refusal './evasive:account (zebra)' 'unknown name zebra; --list shows'
}

@test "a function that the linker merged with another is warned of, and an alias is not" {
    cp "$FIXTURES/apps/merged-by-lld" merged
    run_tool trace -M 1 ./merged:decode ./merged:strong_alias -- ./merged
    expect_line log '^trace: warning: decode shares its code, as decode \[merged with encode\], '
    expect_equal 1 "$(grep -c warning log)"
}

# bats test_tags=x86
@test "a loop that starts at a function's first instruction is warned of" {
    use evasive
    run_tool stackcount -f ./evasive:drain -- ./evasive loop
    expect_line log '^stackcount: warning: drain jumps back to its start'
    expect_line report ';drain 50$'
}

@test "a specialized copy is probed with its function, unless the probe needs what the copy may have moved" {
    use evasive
    run_tool trace ./evasive:scale -- ./evasive clones
    expect_events scale scale
    run_tool trace './evasive:scale "%d", n' -- ./evasive clones
    expect_events 'scale 10' 'scale 20'
    expect_no_line log warning
    run_tool trace './evasive:scale "%d", arg2' -- ./evasive clones
    expect_events 'scale 10'
    expect_line log '^trace: warning: calls that go to scale.constprop.0 are missed'
    strip --strip-debug evasive
    run_tool trace ./evasive:scale -- ./evasive clones
    expect_line log '^trace: warning: the compiler has split scale '
}

# bats test_tags=kernel
@test "returns past the kernel's depth are warned of, and shallower ones are not" {
    use evasive
    run_tool stackcount -f r:./evasive:descend -- ./evasive descend 59
    expect_line log ' 60 events'
    expect_no_line log warning
    run_tool stackcount -f r:./evasive:descend -- ./evasive descend 65
    expect_line log 'warning: process [0-9]+ has reached .* 64 pending returns'
}

@test "code that has been copied to anonymous memory is warned of" {
    use evasive
    start_gated app ./evasive copy gate ticks
    local app=$!
    start_tool trace -p $app ./evasive:tick
    open_gate app
    finish_tool
    expect_line log "warning: process $app has replaced the code of tick with a copy"
}

@test "a probed file that is replaced during the run is warned of" {
    use evasive
    run_tool trace ./evasive:tick -- sh -c 'cp evasive new && mv new evasive && ./evasive ticks'
    expect_line log "warning: $PWD/evasive has been replaced"
}

# bats test_tags=kernel,x86
@test "32-bit system calls are warned of where a probe is on a system call" {
    run_tool stackcount -f t:syscalls:sys_enter_nanosleep -- "$FIXTURES/narrow"
    expect_line log '^stackcount: warning: process [0-9]+ makes 32-bit system calls'
    run_tool stackcount -f t:syscalls:sys_enter_nanosleep -- true
    expect_no_line log warning
}

# bats test_tags=kernel
@test "a semaphore that lld has put in RELRO's page of the file is raised, in a command and with -p" {
    use calls-lld
    run_tool trace 'u:./calls-lld:shop:sale "%ld", arg1' -- ./calls-lld sales
    expect_events 'shop:sale -3'
    expect_line log 'warning: the kernel cannot raise the semaphores .* after the command.s start'
    start_gated app ./calls-lld gate sales
    start_tool trace -p $! 'u:./calls-lld:shop:sale "%ld", arg1'
    open_gate app
    finish_tool
    expect_events 'shop:sale -3'
    expect_no_line log warning
}

@test "C++ functions go by the names that nm -C prints, or by less" {
    use names
    run_tool trace './names:shop::Cart::add(int) "%d", arg2' './names:shop::Cart::add(char const*, int) const (1) "%d", n' \
        './names:shop::Cart::operator+ "%d", arg2' './names:shop::Cart::operator()(int)(void *self, int k) "%d", k' \
        './names:shop::twice "%d", arg2' './names:long shop::twice<long>(void*, long) "again"' \
        './names:(anonymous namespace)::hidden "%d", arg2' './names:global(void (*)(int), int) "%d", arg2' \
        './names:shop::Cart::price "%d", arg2' --format json -- ./names
    expect_equal '1 2 3 4 5 6 7 8 9 again' "$(jq -r .message report | sort | xargs)"
    expect_refusal './names:shop::Cart::ad' 'did you mean shop::Cart::add\?'
    expect_refusal './names:shop::Cart::price(long)' 'did you mean shop::Cart::price\(int\)\?'
    expect_refusal 'shop::Cart::add' 'goes after its file'
}

@test "stackcount takes such names too, and matches wildcards against them" {
    use names
    run_tool stackcount -f './names:global(void (*)(int), int)' -- ./names
    expect_line log ' 1 event,'
    run_tool stackcount -f './names:shop::Cart::*' -- ./names
    expect_line log ' 5 events,'
    run_tool stackcount -f './names:shop::*' -- ./names
    expect_line log ' 7 events,'
}

@test "a parameter list tells a C++ function from the C function that it overloads" {
    use names
    run_tool trace './names:overloaded(int) "C %d", arg1' './names:overloaded(long) "C++ %d", arg1' --format json -- ./names
    expect_equal 'C 10 C++ 11' "$(jq -r .message report | xargs)"
}

@test "one version of a symbol can be picked" {
    use versions
    cp "$FIXTURES/sites/near/libinner.so.1" .
    LD_LIBRARY_PATH=$PWD run_tool trace 'r:inner:versioned@OLD "%d", retval' 'r:inner:versioned@@NEW "%d", retval' -- ./versions
    expect_events 'versioned@OLD 1' 'versioned@@NEW 2'
    expect_refusal ./libinner.so.1:versioned@@OLD 'use versioned@@?(OLD|NEW) or versioned@@?(OLD|NEW)$'
}
