#!/usr/bin/env bats
# profile follows each stack to the root of its thread. The expected chains are those in the fixtures.

load helpers/common
load helpers/profile

# expect_chain_from FIXTURE: a build of `chain` gives whole stacks.
expect_chain_from() {
    sample -- "$FIXTURES/$1"
    expect_every burn "$MAIN;$CHAIN"
    expect_whole_stacks
}

# expect_callers_of_libc MAIN THREAD: the stacks of `inside_libc` start with those patterns.
expect_callers_of_libc() {
    expect_every compare "$1;sort_numbers;[^;]+;...;compare"
    expect_stack "$1;sort_numbers;[^;]+" '!compare'
    expect_stack "$2;thread_main;copy_bytes;[^;]+"
    expect_share 90 100 "$1;sort_numbers|$2;thread_main;copy_bytes"
    expect_whole_stacks
}

# musl's start-up code is in part nameless, so these ask only that it is there.
MUSL_MAIN="^[^;]+;(?!$TRUNCATED)[^;]+;...;main"
MUSL_THREAD="^[^;]+;(?!$TRUNCATED)[^;]+;[^;]+"

@test "unwinds with .eh_frame and no frame pointers" {
    expect_chain_from chain
}

@test "unwinds with .debug_frame alone" {
    expect_chain_from chain-debug-frame
}

@test "unwinds with frame pointers alone" {
    expect_chain_from chain-frame-pointers
}

@test "unwinds frames of variable size with frame pointers alone" {
    sample -- "$FIXTURES/alloca-frame-pointers"
    expect_every burn "$MAIN;with_alloca;realigned;burn"
}

@test "unwinds a program at a fixed address" {
    expect_chain_from chain-no-pie
}

@test "unwinds a static program" {
    expect_chain_from chain-static
}

@test "unwinds from inside prologues, epilogues and leaf functions" {
    sample -- "$FIXTURES/prologue"
    expect_every only_prologue "$MAIN;call_often;only_prologue"
    expect_every frameless_leaf "$MAIN;call_often;frameless_leaf"
    expect_whole_stacks
}

@test "unwinds from a PLT stub" {
    local stub='(\[plt\+0x[0-9a-f]+\]|abs@plt)$'
    sample -U -- "$FIXTURES/plt"
    (($(samples "$MAIN;call_through_plt;$stub") > 0))
    expect_every call_through_plt "$MAIN;call_through_plt"
    expect_whole_stacks
}

# bats test_tags=kernel
@test "unwinds from the vDSO" {
    local in_vdso='(\[vdso\+0x[0-9a-f]+\]|(__vdso_|__kernel_)?clock_gettime)'
    sample -U -- "$FIXTURES/vdso"
    expect_stack "$MAIN;ask_the_time;clock_gettime;...;$in_vdso"
    expect_whole_stacks
}

@test "unwinds through a signal handler into the interrupted function" {
    sample -- "$FIXTURES/handler"
    expect_every burn "$MAIN;interrupted;[^;]+;on_signal;burn"
}

# bats test_tags=kernel
@test "unwinds from a handler on an alternate stack back to the thread's own" {
    sample -- "$FIXTURES/handler" altstack
    expect_every burn "$MAIN;interrupted;[^;]+;on_signal;burn"
}

@test "unwinds through alloca and a realigned frame" {
    sample -- "$FIXTURES/alloca"
    expect_every burn "$MAIN;with_alloca;realigned;burn"
}

# bats test_tags=kernel
@test "unwinds past a large untouched local array" {
    sample -- "$FIXTURES/untouched_array"
    expect_every burn "$MAIN;with_untouched_array;burn"
}

@test "unwinds through calls that never return" {
    sample -- "$FIXTURES/noreturn"
    expect_every burn "$MAIN;ends_in_a_call;never_returns;burn"
}

# bats test_tags=kernel
@test "unwinds both sides of vfork" {
    sample -- "$FIXTURES/vfork"
    expect_every burn "$MAIN;spawn;in_child;burn"
    expect_every '[^;]+;vfork' "$MAIN;spawn;vfork"
    expect_whole_stacks
}

@test "unwinds children that never call exec" {
    sample -- "$FIXTURES/fork"
    expect_stack "$MAIN;fork_and_wait;in_child;burn"
    expect_stack "$MAIN;fork_and_wait;in_child;fork_and_wait;in_grandchild;burn"
    expect_whole_stacks
}

@test "tells apart two libraries that had the same address" {
    sample -- "$FIXTURES/plugin_host" "$FIXTURES/libfirst.so" "$FIXTURES/libsecond.so"
    expect_every first_plugin "$MAIN;use_first;run_plugin;first_plugin"
    expect_every second_plugin "$MAIN;use_second;run_plugin;second_plugin"
    expect_whole_stacks
}

@test "unwinds a thread after the main thread has exited" {
    sample -- "$FIXTURES/main_exits"
    expect_every burn "$THREAD;survivor;burn"
}

# bats test_tags=kernel
@test "unwinds a thread whose main thread had exited before the tool started" {
    start_gated target "$FIXTURES/main_exits"
    start_sampling -p $!
    open_gate target
    finish_tool
    expect_every burn "$THREAD;survivor;burn"
}

@test "unwinds from inside glibc" {
    sample -U -- "$FIXTURES/inside_libc"
    expect_callers_of_libc "$MAIN" "$THREAD"
}

@test "unwinds from inside a static glibc" {
    sample -U -- "$FIXTURES/inside_libc-static"
    expect_callers_of_libc "$MAIN" "$THREAD"
}

@test "unwinds from inside musl, which has no unwind data" {
    sample -U -- "$FIXTURES/inside_libc-musl"
    expect_callers_of_libc "$MUSL_MAIN" "$MUSL_THREAD"
}

@test "unwinds from inside a static musl" {
    sample -U -- "$FIXTURES/inside_libc-musl-static"
    expect_callers_of_libc "$MUSL_MAIN" "$MUSL_THREAD"
}

# bats test_tags=kernel
@test "joins the kernel stack to the user stack" {
    sample -- "$FIXTURES/reader"
    expect_share 50 100 "$MAIN;read_file;read;...;$SYSCALL_ENTRY;...;vfs_read"
}

@test "does not repeat the kernel's leaf frame" {
    sample -K -- "$FIXTURES/reader"
    expect_stack vfs_read
    expect_no_stack '([^;]+);\1$'
}
