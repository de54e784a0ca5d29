#!/usr/bin/env bats
# Code made at run time, and the perf maps that name it.

load helpers/common
load helpers/profile

MAP=tmp/perf-1.map
MODE= # of the fixture
SAMPLING=() # more options for sample_java
ANONYMOUS='\[anon\+0x1000000c\]'

# "${CONTAINED[@]}" COMMAND...: runs it as pid 1, in a /tmp of its own, which is ./tmp.
CONTAINED=(unshare --pid --fork --kill-child --mount-proc sh -ec 'mount --bind tmp /tmp; cd /tmp; exec "$@"' sh)

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    mkdir -m 1777 tmp
    cp "$FIXTURES"/{jit,Orders.class} "$BATS_TEST_DIRNAME/../fixtures/languages/orders.js" tmp
}

# start_jit TOOL ARG...: returns when the fixture has done its first work under the tool, and is at its gate.
start_jit() {
    rm -f tmp/jit.gate
    mkfifo tmp/jit.gate
    start_tool "$@" -- "${CONTAINED[@]}" env FIXTURE_GATE=jit.gate "${AS_USER[@]}" ./jit "$MODE"
    wait_until grep -qx ready log report
}

finish_jit() {
    open_gate tmp/jit
    finish_tool
}

# sample_jit COMMAND...: runs that while the fixture is at its gate.
sample_jit() {
    start_jit profile -f -F 999
    "$@"
    finish_jit
}

# sample_after COMMAND...: runs that first, so that the map's lines are known to be older than every sample.
sample_after() {
    "$@"
    touch -d '1 minute' $MAP # or it could be older than the process
    sample_jit true
}

append() {
    printf '%b' "$@" >>$MAP
}

is_at_gate_again() {
    (($(grep -cx ready target.out) == 2))
}

# sample_java OPTION...: until it has worked for a while, and been told to exit.
sample_java() {
    start "${CONTAINED[@]}" java "$@" -XX:CompileCommand=dontinline,Orders::addTax -Xbatch \
        -XX:TieredStopAtLevel=1 -cp . Orders >target.out
    local parent=$! java
    wait_until grep -qx ready target.out
    java=$(pgrep -P $parent)

    start_sampling "${SAMPLING[@]}" -p "$java"
    [[ -z $WHILE_SAMPLING ]] || nsenter --target "$java" --pid --mount jcmd 1 "$WHILE_SAMPLING" >jcmd.out
    wait_until has_used "$java" $(($(ticks_of "$java") + 30))
    kill "$java"
    finish_tool
}

# expect_generated PATTERN [CALLEE]: the stacks are whole, and that is the generated function's frame.
expect_generated() {
    local callee=${2:-after_gate}
    expect_every "$callee;burn" "$MAIN;enter;$1;$callee;burn"
}

@test "without a map, stacks cross generated code, and the closing line names no other runtime's flags" {
    sample_jit true
    expect_generated "$ANONYMOUS"
    expect_line log 'some generated code is in no perf map$'
}

@test "without a map, Node.js and Java each get their own hint and no other" {
    sample --no-runtime -- "${CONTAINED[@]}" /usr/bin/node orders.js
    expect_line log 'in no perf map: run node with --perf-basic-prof$'
    expect_no_line log 'XX:|LUAJIT'

    SAMPLING=(--no-runtime)
    sample_java
    expect_line log 'truncated \(generated code\): run java with -XX:\+PreserveFramePointer;'
    expect_line log 'in no perf map: run .jcmd PID Compiler.perfmap. .*DumpPerfMapAtExit$'
    expect_no_line log 'perf-basic|LUAJIT'
}

@test "a process that has a map is not told to make one" {
    sample_jit append '20000000 14 elsewhere\n'
    expect_generated "$ANONYMOUS"
    expect_no_line log 'perf map'
}

@test "code in a memfd is generated code, and no file is asked for" {
    MODE=memfd
    sample_jit true
    expect_generated "$ANONYMOUS"
    expect_no_line log 'memfd'
    sample_jit append '10000000 14 shared\n'
    expect_generated shared
}

@test "a reused address has the name of its time or none, also in stacks that the kernel counts" {
    local tool name
    for tool in 'profile -F 999' 'stackcount t:syscalls:sys_enter_getppid' offcputime; do
        rm -f $MAP
        # shellcheck disable=SC2086
        run_tool $tool -f -v -- "${CONTAINED[@]}" ./jit reuse
        expect_status 0
        [[ $tool == profile* ]] || expect_line log 'counted in the kernel: [1-9]'
        for name in odd even; do
            expect_every "via_$name;[^;]+;step" "$MAIN;...;via_$name;(?:$name|$ANONYMOUS)"
            expect_stack "via_$name;$name;step"
        done
    done
}

@test "a map that comes late does not name code that has been replaced since" {
    start_gated target "$FIXTURES/jit" attach
    local target=$! map=/tmp/perf-$!.map
    ln -sf nowhere $map # its warning shows that the tool has met the first frame
    start_sampling -p $target
    open_gate target
    wait_until is_at_gate_again
    wait_until grep -q 'perf map .* is not used' log
    printf '%020d' 0 | dd of=/proc/$target/mem bs=1 seek=$((0x10000000)) conv=notrunc status=none
    rm $map
    echo '10000000 14 successor' >$map
    finish_tool INT
    rm $map
    expect_generated "$ANONYMOUS" before_gate
}

@test "a container's map is found under its own pid, and names the samples from before it was written" {
    sample_jit append '10000000 14 JS:*made up\n'
    expect_generated 'JS:\*made up' before_gate
    expect_generated 'JS:\*made up'
    expect_no_line log 'perf map'
}

@test "the map of a running process is read, even if it exits before its first event is" {
    start_gated target "$FIXTURES/jit"
    local target=$!
    echo '10000000 14 resident' >/tmp/perf-$target.map
    start_tool trace -U t:syscalls:sys_enter_getppid -p $target
    kill -STOP "$TOOL_PID" # so that it first sees the frame when the process is gone
    open_gate target
    wait_for $target
    finish_tool CONT
    rm /tmp/perf-$target.map
    expect_line report '^ +resident \[jit\]'
}

@test "where entries overlap, the latest wins" {
    sample_after append '0fffff00 1000 wide\n' '10000000 14 old\n' '1000000a 2 new\n' '1000000c 2 next\n'
    expect_generated new
}

@test "code that takes the place of other code has its own name, as the map grows or is written anew" {
    local change
    for change in true "truncate -s 0 $MAP" "rm $MAP"; do
        echo '10000000 14 first' >$MAP
        touch -d '1 minute' $MAP # or it would be older than the process
        start_jit trace -U t:syscalls:sys_enter_getppid
        wait_until grep -q ' first \[jit\]' report
        $change
        append '10000000 14 later\n'
        finish_jit
        expect_equal 'before_gate first after_gate later' "$(grep -Eo '\w+_gate|first|later' report | xargs)"
    done
}

@test "stackcount and offcputime name generated code" {
    start_jit stackcount -f t:syscalls:sys_enter_getppid
    append '10000000 14 counted\n'
    finish_jit
    expect_equal 2 "$(samples "$MAIN;enter;counted;\w+_gate")"

    rm $MAP
    start_jit offcputime -f
    append '10000000 14 waiting\n'
    finish_jit
    expect_stack "$MAIN;enter;waiting;after_gate"
}

@test "a line is not believed before its end is written" {
    sample_jit append '10000000 14 whole\n' '10000000 14 hal'
    expect_generated whole
}

write_nonsense() {
    append '10000000 14 lost\n'
    head -c 200000 /dev/zero >>$MAP
    append '10000000 14 end of a long line\n' '10000000 14 a;b\033[2J\n' '\n\xff\xfe\n' '10000000 14\n' \
        '10000000 ffffffffffffffff wraps\n' '10000000 0 empty\n' '10000000 -8 negative\n'
}

@test "nonsense costs its own lines, and a name cannot break the format" {
    sample_after write_nonsense
    expect_generated 'a[^;]+b[^;\e]+2J'
}

# The tool may look at any moment, so the map is never there in another state.
plant() {
    echo '10000000 14 planted' >tmp/other
    case $1 in
    symlink) ln -s other $MAP ;;
    hardlink) ln tmp/other $MAP ;;
    fifo) mkfifo $MAP ;;
    foreign) chown 12345 tmp/other && mv tmp/other $MAP ;;
    stale) touch -d '1 hour ago' tmp/other && mv tmp/other $MAP ;;
    huge) truncate -s 100G tmp/other && mv tmp/other $MAP ;;
    esac
}

@test "a map that is a link, a FIFO, another user's, older than the process or huge is not used" {
    local kind
    for kind in symlink hardlink fifo foreign stale huge; do
        sample_jit plant $kind
        expect_generated "$ANONYMOUS" || fail "with a map that is: $kind"
        if [[ $kind == stale ]]; then
            expect_line log 'in no perf map'
        else
            expect_line log 'warning: the perf map of process [0-9]+ is not used: it '
            expect_no_line log 'in no perf map'
        fi
        rm $MAP
    done
}

@test "a map of the process's own user is used" {
    AS_USER=(setpriv --reuid 12345)
    umask 0
    sample_jit plant foreign
    expect_generated planted
}

@test "a Node.js program has its own functions, down to the thread's root" {
    start "${CONTAINED[@]}" /usr/bin/node --perf-basic-prof --interpreted-frames-native-stack \
        --no-turbo-inlining orders.js 600
    wait_until pgrep --exact --parent $! node >node.pid
    start_gathering -p "$(<node.pid)"
    local root='^node;[^;]+;__libc_start_main;...;node::Start[^;]*'
    gather "$root;...;[^;]*takeOrders [^;]*orders.js:9[^;]*;[^;]*addTax [^;]*orders.js:2[^;]*"
    finish_tool INT
    expect_share 0 5 '[^;]*addTax [^;]*' "!$root"
}

expect_java_methods() {
    local method='double Orders.addTax\(int\)'
    expect_stack "$THREAD;...;JavaCalls::call_helper[^;]*;...;void Orders.takeOrders\\(\\);$method"
    expect_share 0 5 "$method" "!$THREAD"
    expect_no_line log 'XX:|jcmd'
}

@test "a Java program has its own methods, down to the thread's root" {
    WHILE_SAMPLING=Compiler.perfmap sample_java -XX:+PreserveFramePointer
    expect_java_methods
}

@test "so has one that writes its map as it exits" {
    sample_java -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit
    expect_java_methods
}

# bats test_tags=x86
@test "a map names a method only where it is for that method" {
    start "${CONTAINED[@]}" java -Xbatch -XX:TieredStopAtLevel=1 -XX:-Inline -cp . Orders >target.out
    local parent=$! java other
    wait_until grep -qx ready target.out
    java=$(pgrep -P $parent)
    nsenter --target "$java" --pid --mount jcmd 1 Compiler.perfmap
    cp $MAP written
    for other in 'Discarded.method(int)' 'Orders.addTax(long)'; do
        sed "s/Orders.addTax(int)/$other/" written >$MAP
        sample -U -p "$java" 0.5
        expect_stack 'void Orders.takeOrders\(\);Orders.addTax'
        expect_no_stack 'double (Discarded|Orders)[^;]*'
    done
}

@test "with --no-runtime, a Java map that is old gives its names with a warning, until jcmd is run again" {
    start "${CONTAINED[@]}" java -XX:+PreserveFramePointer -cp . Orders >target.out
    local parent=$! java
    wait_until grep -qx ready target.out
    java=$(pgrep -P $parent)
    local jcmd=(nsenter --target "$java" --pid --mount jcmd 1 Compiler.perfmap)

    "${jcmd[@]}"
    touch -d '20 seconds ago' $MAP
    awk '{ $22 = 0; print }' "/proc/$java/stat" >stat # so that the process seems older still
    run_tool unshare --mount sh -ec "mount --bind stat /proc/$java/stat; exec profile -f -F $RATE --no-runtime -p $java 0.5"
    expect_stack '[^;]* Orders\.\w+[^;]*'
    expect_line log "warning: the perf map of process $java is [2-9][0-9] seconds old, .*jcmd $java Compiler.perfmap"

    "${jcmd[@]}"
    sample --no-runtime -p "$java" 0.5
    expect_stack '[^;]* Orders\.\w+[^;]*'
    expect_no_line log 'seconds old'
}

@test "a map that does not fit in memory is left out with a warning" {
    start_jit prlimit --rss=$((1 << 20)) profile -f -F 999
    seq -f '%.0f0 8 filler' 20000000 20020000 >$MAP
    append '10000000 14 unread\n'
    finish_jit
    expect_generated "$ANONYMOUS"
    expect_line log 'warning: the perf map of process [0-9]+ is not used: it would take too much memory; raise '
}
