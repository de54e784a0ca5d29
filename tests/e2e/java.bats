#!/usr/bin/env bats
# Java's frames, from a JVM that was started with no flags for our sake. $JAVA_HOME picks another release.
# shellcheck disable=SC2016,SC2153 # a nested class has a $ in its name, and helpers/stacks sets THREAD
# bats file_tags=native,x86

load helpers/common
load helpers/profile

JDK=${JAVA_HOME:-/usr}/bin

# Shop.java's calls from serve() on. Any part may be the end, but for frames that are not the program's.
OTHERS='(;(?!Shop)[^;]+)*$'
ITEMS='Shop\$Book.price(;Shop\$Book.tax)?|Shop\$Lamp.price(;Shop\$Lamp.wrap)?|Shop\$Rope.price(;Shop\$Rope.coil){0,5}|Shop\$Vase.price'
SERVE="Shop.serve(;Shop.checkout(;Shop.total(;($ITEMS))?)?)?$OTHERS"
JAVA_MAIN="$THREAD;...;JavaCalls::call_helper[^;]*;call_stub;Shop.main"

# start_shop SCENE [OPTION...]: its pid is in $SHOP.
start_shop() {
    start "$JDK/java" "${@:2}" -cp "$FIXTURES" Shop "$1" >target.out
    SHOP=$!
    wait_until grep -qx ready target.out
}

release() {
    "$JDK/java" -version 2>&1 | sed -En '1s/[^"]*"([0-9]+).*/\1/p'
}

# Not every build has Shenandoah.
collectors() {
    echo Serial Parallel G1 Z
    ! "$JDK/java" -XX:+UnlockExperimentalVMOptions -XX:+UseShenandoahGC -version &>/dev/null || echo Shenandoah
}

# expect_served [ROOT]: ends the gathering.
expect_served() {
    local served=("${1:-$JAVA_MAIN};Shop\\\$Task.run;$SERVE")
    gather "${served[@]}" 'Shop\$\w+.price'
    gather_for_percent
    finish_tool INT
    expect_no_stack 'Shop[^;]+' "!$TRUNCATED" "!${served[0]}"
    expect_whole_stacks
}

# serve_with OPTION...
serve_with() {
    start_shop serve "$@"
    start_gathering -U -p "$SHOP"
    expect_served
    kill "$SHOP"
}

@test "a warm JVM has whole stacks, with each inlined method" {
    serve_with
    expect_stack 'Shop.serve;Shop.checkout;Shop.total'
    expect_stack 'Shop\$Vase.price;java.lang.Runtime.freeMemory'
    expect_no_line log PreserveFramePointer
    [[ $(stacks '\[anon[^;]*') ]] || expect_no_line log 'XX:'
}

@test "a JVM that describes all its code has inlined methods as innermost frames" {
    start_shop serve -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints
    start_gathering -U -p "$SHOP"
    gather 'Shop.checkout;Shop.total;Shop\$Lamp.price;Shop\$Lamp.wrap$'
}

@test "a JVM has whole stacks if it only interprets, or has only one of its compilers" {
    serve_with -Xint
    serve_with -XX:TieredStopAtLevel=1
    serve_with -XX:TieredStopAtLevel=3
    serve_with -XX:-TieredCompilation
}

@test "a JVM has whole stacks with any of the usual collectors" {
    local collector
    for collector in $(collectors); do
        serve_with -XX:+UnlockExperimentalVMOptions "-XX:+Use${collector}GC" -Xmx64m
    done
}

@test "an intrinsic's stub has its true caller, whatever it does with rbp and whatever was on the stack" {
    # C2 keeps no record of the methods that it has inlined around a stub's call.
    start_shop audit -Xbatch '-XX:CompileCommand=dontinline,sun.security.provider.DigestBase::engine*'
    start_gathering -U -p "$SHOP"
    gather_for_percent
    finish_tool INT
    expect_every 'Shop.interest;...;StubRoutines[^;]*' "$JAVA_MAIN;Shop.audit;Shop.interest;StubRoutines[^;]*\$"
    expect_every 'sun.security.provider.[^;]+;StubRoutines[^;]*' "$JAVA_MAIN;Shop.audit;Shop.seal"
    expect_whole_stacks
}

# start_twins SCENE [OPTION...]
start_twins() {
    start_shop "$@" -XX:ReservedCodeCacheSize=3m -Xshare:off -Xmx32m \
        '-XX:CompileCommand=dontinline,Shop$*::applyAsInt'
    start_gathering -U -p "$SHOP"
}

# expect_twins SCENE: ends the gathering.
expect_twins() {
    gather "$JAVA_MAIN;Shop.$1;Shop.viaCastor;Shop\\\$Castor.applyAsInt"
    gather "$JAVA_MAIN;Shop.$1;Shop.viaPollux;Shop\\\$Pollux.applyAsInt"
    finish_tool INT
    kill "$SHOP"
    expect_no_stack 'Shop.viaCastor;...;Shop\$Pollux[^;]*|Shop.viaPollux;...;Shop\$Castor[^;]*'
    expect_no_stack 'Shop\$(Castor|Pollux).applyAsInt' '!Shop.via\w+|\[anon\+\w+\]' "!$TRUNCATED"
}

# let_go_on FROM TO: returns once the tool has seen the shop get from one pause to the other.
let_go_on() {
    local seen
    seen=$(samples "Shop.$2")
    touch order
    wait_until has_samples $((seen + 1)) "Shop.$2"
}

@test "stacks stay whole while classes are unloaded and code is deoptimized" {
    start_twins reload
    wait_until has_samples 1 Shop.beforeUnloading
    for _ in {1..4}; do
        let_go_on beforeUnloading beforeLoading
        let_go_on beforeLoading beforeUnloading
    done
    expect_twins reload
    expect_whole_stacks
}

# fall_behind SECONDS: stops the tool for so long, so that it meets code that has been freed.
fall_behind() {
    kill -STOP "$TOOL_PID"
    sleep "$1"
    kill -CONT "$TOOL_PID"
    sleep 0.02
}

@test "a class that is unloaded as soon as it has run never gets its twin's name" {
    local option
    for option in -XX:{+UsePerfData,-UsePerfData,+PreserveFramePointer}; do
        start_twins churn "$option"
        for _ in {1..10}; do fall_behind 0.03; done
        wait_until has_samples 4000 # in which each twin is replaced several times
        expect_twins churn
    done
}

@test "native code shows above and below Java" {
    local calls="$JAVA_MAIN;Shop.deliver;Java_Shop_deliver;drive;...;call_stub;Shop.unpack"
    start_shop jni -Djava.library.path="$FIXTURES"
    start_gathering -U -p "$SHOP"
    gather "$calls;Shop.weigh;Java_Shop_weigh\$"
    gather_for_percent
    finish_tool INT
    expect_no_stack 'Shop.unpack' "!$calls" "!$TRUNCATED"
    expect_no_stack 'Java_Shop_weigh' "!$calls;Shop.weigh;Java_Shop_weigh" "!$TRUNCATED"
    expect_whole_stacks
}

@test "threads that never wake have the methods and lines that jstack gives them" {
    local thread
    start_shop wait
    run_tool offcputime -f -U --lines -p "$SHOP" 0.2
    expect_status 0
    "$JDK/jstack" "$SHOP" >dump
    for thread in monitor socket future; do
        sed -n "/^\"$thread\"/,/^\$/p" dump |
            perl -ne 'print $3 ? "$1 [$3]\n" : "$1\n" if m{^\s+at (\S+)\((\S+/)?(\w+\.java:\d+)?}' | tac >expected
        grep -q 'Shop$Clerk.waitFor \[Shop.java:[0-9]*\]' expected
        stacks "^$thread" | sed 's/.*;call_stub;//; s/ [0-9]*$//' | tr ';' '\n' | head -n "$(wc -l <expected)" | diff expected -
    done
}

@test "a JVM that starts and exits during the run keeps its names, and a raw recording has them" {
    start_sampling -U --raw -o raw -- "$JDK/java" -cp "$FIXTURES" Shop brief
    wait_until grep -qx ready report
    wait_until tool_has_caught_up
    touch order
    finish_tool
    cp raw report
    expect_stack "call_stub;Shop.main;$SERVE" 'Shop\$\w+.price'
    expect_no_stack 'Shop.checkout' "!$TRUNCATED" "!call_stub;Shop.main;$SERVE"
}

@test "a JVM in a container is read too" {
    start unshare --pid --fork --kill-child --mount-proc "$JDK/java" -XX:+PerfDisableSharedMem -cp "$FIXTURES" Shop serve >target.out
    wait_until grep -qx ready target.out
    start_gathering -U --labels runtime_thread -p "$(pgrep -P $!)"
    expect_served
    expect_stack '^runtime_thread=main' Shop.serve
}

@test "stackcount keeps apart interpreted stacks that share their addresses" {
    start_tool stackcount -f -U -i 100ms t:syscalls:sys_enter_write -- "$JDK/java" -Xint -cp "$FIXTURES" Shop say
    wait_until has_samples 80 Shop.say
    end_command
    expect_equal '30 50' "$(samples 'Shop.first;Shop.say') $(samples 'Shop.second;Shop.say')"
}

@test "trace -U shows which method made a system call" {
    start_tool trace -U t:syscalls:sys_enter_write -- "$JDK/java" -cp "$FIXTURES" Shop say
    wait_until has_matches 80 'Shop\.say\>'
    end_command
    expect_equal '30 50' "$(grep -cw Shop.first report) $(grep -cw Shop.second report)"
}

# expect_thread_names OPTION...
expect_thread_names() {
    start_shop name -XX:+UnlockExperimentalVMOptions -Xmx64m "$@"
    start_gathering -U --labels runtime_thread -p "$SHOP"
    gather '^runtime_thread=main' 'Shop.main'
    gather '^runtime_thread=café with a name that the kernel cuts' 'Shop.spin'
    gather '^runtime_thread=店 🛒' 'Shop.spin'
    gather 'Shop.asCastor'
    gather 'Shop.asPollux'
    finish_tool INT
    kill "$SHOP"
    expect_every 'Shop.main' '^runtime_thread=(main|\(none\))'
    expect_no_stack 'Shop.spin' '!^runtime_thread=(\(none\)|main|café with a name that the kernel cuts|店 🛒|a twin[^;]*)'
    expect_no_stack '^[^;]*Castor;...;Shop.asPollux|^[^;]*Pollux;...;Shop.asCastor'
}

@test "runtime_thread is a thread's whole name, and never one that it had at another time" {
    local collector
    for collector in $(collectors); do
        expect_thread_names "-XX:+Use${collector}GC"
    done
}

@test "runtime_thread is read whatever the layout of objects" {
    expect_thread_names -XX:-UseCompressedOops -XX:-UseCompressedClassPointers -XX:-CompactStrings
    (($(release) != 21)) || expect_thread_names -XX:+UseZGC -XX:+ZGenerational
    (($(release) < 25)) || expect_thread_names -XX:+UseCompactObjectHeaders
}

# expect_no_stale_name OPTION...
expect_no_stale_name() {
    start_shop misname -XX:+UnlockExperimentalVMOptions -XX:+UseZGC -Xms256m -Xmx256m "$@"
    start_gathering -U --labels runtime_thread -p "$SHOP"
    gather '^runtime_thread=a thread with a name of its own'
    gather 'Shop.beMisnamed'
    finish_tool INT
    kill "$SHOP"
    expect_every 'Shop.beMisnamed' '^runtime_thread=\(none\)'
}

@test "runtime_thread does not come through a pointer that ZGC has yet to mend" {
    expect_no_stale_name
    (($(release) != 21)) || expect_no_stale_name -XX:+ZGenerational
}

expect_native_stacks() {
    expect_equal 1 "$(grep -c "warning: .*$1" log)"
    expect_stack "$TRUNCATED;\\[anon\\+\\w+\\]"
    expect_no_stack '\[anon\+\w+\]' "!$TRUNCATED"
}

@test "an unknown release has native stacks and one warning" {
    local library base offset
    start_shop serve
    read -r base library < <(awk '/libjvm.so/ { sub(/-.*/, "", $1); print $1, $NF; exit }' "/proc/$SHOP/maps")
    offset=$(nm "$library" | awk '/_vm_major_version/ { print $1 }')
    printf '\26' | dd of="/proc/$SHOP/mem" bs=1 seek=$((0x$base + 0x$offset)) conv=notrunc status=none
    sample -U -p "$SHOP" 0.5
    expect_native_stacks 'runs Java 22, whose frames cannot be read'
}

@test "so has a JVM whose memory may not be read" {
    touch order
    run_tool setpriv --bounding-set -sys_ptrace profile -f -U -F "$RATE" -- \
        setpriv --regid 65534 --clear-groups "$JDK/java" -cp "$FIXTURES" Shop brief
    expect_status 0
    expect_native_stacks CAP_SYS_PTRACE
}

@test "so has one that gives no sign of unloading classes" {
    [[ $(collectors) == *Shenandoah ]] || skip 'this JVM has no Shenandoah'
    start_shop serve -XX:+UseShenandoahGC -XX:-UsePerfData
    sample -U -p "$SHOP" 0.5
    expect_native_stacks UsePerfData
}

has_met_freed_code() {
    fall_behind 0.1
    has_samples $((10 * ENOUGH)) "$JAVA_MAIN;...;\\[anon\\+\\w+\\]"
}

@test "a JVM that keeps frame pointers has whole stacks even where its code cannot be named" {
    # The time goes to a method that stays: in code that has gone, nothing tells a prologue from the rest.
    start_twins churn -XX:+PreserveFramePointer -Dgrind=true -XX:CompileCommand=dontinline,Shop::grind
    wait_until has_met_freed_code
    wait_until has_samples 4000
    expect_twins churn
    expect_whole_stacks
}

@test "--no-runtime leaves generated code as it is" {
    start_shop serve
    sample -U --no-runtime -p "$SHOP" 0.5
    expect_stack '\[anon\+\w+\]'
    expect_no_stack 'Shop[^;]+'
}

@test "a virtual thread has its own frames above its carrier's" {
    (($(release) >= 21)) || skip 'virtual threads came with Java 21'
    start_shop virtual
    start_gathering -U -p "$SHOP"
    expect_served "$THREAD;...;call_stub;...;java.util.concurrent.ForkJoinWorkerThread.run;...;jdk.internal.vm.Continuation.run;...;java.util.concurrent.Executors[^;]*"
}

@test "one that has been parked has those that are back from the heap, and is not called whole" {
    (($(release) >= 21)) || skip 'virtual threads came with Java 21'
    local frames="ForkJoinWorkerThread.run;...;jdk.internal.vm.Continuation.run;\\[frozen frames\\](;Shop.descend)+;$SERVE"
    start_shop parked
    start_gathering -U -p "$SHOP"
    gather "$TRUNCATED;...;java.util.concurrent.$frames" 'Shop\$\w+.price'
    gather_for_percent
    finish_tool INT
    expect_no_stack '\[frozen frames\]' "!$TRUNCATED"
    expect_no_stack 'Shop.serve' "!$TRUNCATED" '!Shop.descend(;Shop.descend){200}'
    expect_line log 'truncated \(frozen frames\)'
}
