#!/usr/bin/env bats
# Python's frames in each tool. $PYTHON is the interpreter, and tests tagged `versions` depend on which it is.

load helpers/common
load helpers/profile
load helpers/offcputime

PYTHON=${PYTHON:-/usr/bin/python3}
SCENES=$BATS_TEST_DIRNAME/../fixtures/languages/scenes.py
ROOT='^[^;]+;[^;]+;__libc_start_main[^;]*' # not every build has names for _start and main
EVALUATOR='_PyEval_EvalFrameDefault[^;]*'
THREAD_AT_LINES="^[^;]+;${THREAD_ROOT}[^;]*;start_thread[^;]*"
GETPPID=t:syscalls:sys_enter_getppid

# frames NAME...: prints a pattern for those functions of the script, with any frames between them.
frames() {
    local name pattern=
    for name; do
        pattern+="${pattern:+;...;}(?:[^;]+\\.)?$name \\[scenes\\.py(?::\\d+)?\\]"
    done
    echo "$pattern"
}

# frame_at NAME MARK: the same for one function, at the line of the script that has this mark.
frame_at() {
    echo "(?:[^;]+\\.)?$1 \\[scenes\\.py:$(grep -n "# line: $2\$" "$SCENES" | cut -d : -f 1)\\]"
}

# watch_scene 'SCENE [ARG]' TOOL ARG...: the tool attaches to a waiting interpreter, and runs until that exits.
watch_scene() {
    local scene
    read -ra scene <<<"$1"
    rm -f target.gate
    start_gated target "$PYTHON" -I "$SCENES" "${scene[@]}"
    watch_target $! "${@:2}"
}

sample_scene() {
    watch_scene "$1" profile -f -F "$RATE" "${@:2}"
}

# let_python_go FILE: once it says there that it is at the gate, and the tool knows it for Python.
let_python_go() {
    wait_until grep -qx ready "$1"
    wait_until tool_has_caught_up
    open_gate target
    finish_tool
}

# sample_command ARG...: like sample, for a command that comes to run a scene.
sample_command() {
    mkfifo target.gate
    FIXTURE_GATE=$PWD/target.gate start_sampling "$@"
    let_python_go log
}

# Drops the other frames from the report.
keep_python_frames() {
    perl -i -pe 's/( \d+)$//; my $count = $1; chomp; $_ = join(";", grep /\.py[]:]/, split /;/) . "$count\n"' report
}

# bats test_tags=versions
@test "95% of a one-second script's samples have the chain and the lines that traceback gives" {
    sample_scene 'chain 1' --lines
    expect_share 95 100 "$ROOT;...;$(frames '<module>' spin)" "!$EVALUATOR" "!$TRUNCATED"
    keep_python_frames
    expect_share 95 100 "^$(sed -n 's/[].[]/\\&/g; s/^callers //p' target.out);$(frames spin)\$"
}

# bats test_tags=kernel,versions
@test "Python that calls C that calls Python reads that way, in a command that has exited" {
    sample_command -- "$PYTHON" -I "$SCENES" chain 0.1
    local native='(?![^;]*\.py\])[^;]+'
    expect_stack "$ROOT;...;PyEval_EvalCode;...;$(frames '<module>' __init__);$native;...;$(frames price spin)"
    expect_no_stack "$(frames __init__);$(frames price)"
}

@test "--no-python leaves the interpreter's own frames" {
    sample_scene 'chain 0.05' --no-python
    expect_stack "$ROOT;...;$EVALUATOR"
    expect_no_line report 'scenes\.py'
}

# bats test_tags=versions
@test "each thread has its own frames, also in the memory of one that has ended" {
    sample_scene threads
    local run='[\w.]*run \[threading.py\]'
    expect_every "$(frames spin)" "$THREAD;...;$run;...;$(frames '(?:left|right)' spin)"
    expect_share 25 75 "$(frames left spin)"
    expect_share 25 75 "$(frames right spin)"
}

# bats test_tags=kernel,versions
@test "forked workers have their frames" {
    sample_scene fork --follow
    expect_stack "$ROOT;...;$(frames scene_fork left spin)"
    expect_stack "$ROOT;...;$(frames scene_fork right spin)"
    expect_share 0 5 "$EVALUATOR"
}

# bats test_tags=versions
@test "a coroutine is under those that await it, and those under the event loop" {
    sample_scene asyncio
    local loop='[\w.]*run_forever \[base_events.py\]'
    expect_stack "$(frames scene_asyncio);...;$loop;...;$(frames handle fetch spin)"
    expect_stack "$(frames scene_asyncio);...;$loop;...;$(frames tick spin)"
    expect_no_stack "$(frames handle)" "$(frames tick)"
}

# bats test_tags=versions
@test "names in any script come out as UTF-8, and odd or long ones keep the format whole" {
    sample_scene names
    local name
    for name in 'größe \[é.py\]' '計算 \[码.py\]' '𠮷田 \[🐍.py\]' 'odd \[a[^;]+b[^;]+\.py\]' 'x{256} \[deep.py\]'; do
        expect_stack "$(frames scene_names);...;$name;...;$(frames spin)"
    done
    expect_flame_graph
}

# bats test_tags=versions
@test "a code object in the memory of a freed one has its own name" {
    watch_scene reuse stackcount -f 't:syscalls:sys_enter_getp[pg]id'
    expect_between 1 100 "$(sed -n 's/^addresses //p' target.out)"
    expect_equal 100 "$(samples 'even \[even.py\];...;\w*getppid')"
    expect_equal 100 "$(samples 'odd \[odd.py\];...;\w*getpgid')"
}

# bats test_tags=versions
@test "deep recursion has every frame" {
    sample_scene 'recurse 100'
    keep_python_frames
    expect_every "$(frames spin)" "^$(frames '<module>');$(frames scene_recurse);(?:$(frames descend);){100}$(frames spin)"
}

@test "--max-depth counts Python's frames, and keeps the innermost" {
    sample_scene 'recurse 3000' -U --max-depth 50
    expect_every "$(frames spin)" "^[^;]+;$TRUNCATED;(?:[^;]+;){49}[^;]+\$"
    expect_line log 'truncated \(depth limit\): raise --max-depth'
}

@test "more frames than an event holds make a truncated stack" {
    sample_scene 'recurse 3000' --max-depth 4000
    expect_every "$(frames spin)" "$TRUNCATED;...;$(frames descend spin)"
    expect_line log 'truncated \(Python frames\)'
}

# bats test_tags=kernel
@test "stackcount tells apart the Python lines that make one native stack" {
    watch_scene calls stackcount -f --lines $GETPPID
    expect_equal 2000 "$(samples "$(frames scene_calls);...;$(frame_at often often)")"
    expect_equal 1000 "$(samples "$(frames scene_calls);...;$(frame_at seldom seldom)")"
    # BPF cannot read a page of the stack while the kernel is moving it. Such a stack must say so.
    expect_share 99 100 "$ROOT;...;$(frames scene_calls)"
    expect_no_stack "!$ROOT" "!$TRUNCATED"
}

@test "trace shows the Python frames of an event" {
    watch_scene calls trace -U t:syscalls:sys_enter_getpgid
    expect_equal 'scene_calls [scenes.py],<module> [scenes.py]' "$(sed -n 's/^ *\(.*\.py\]\)$/\1/p' report | paste -sd ,)"
}

@test "--no-native leaves Python's frames, and one for the library that they called" {
    sample_command --no-native -v -- "$PYTHON" -I "$SCENES" squeeze
    expect_stack '^[^;]+;<module> \[scenes\.py\];scene_squeeze \[scenes\.py\];\[libz\.so[.\d]*\]$'
    expect_no_stack '(?<=;)(?![^;]* \[)(?!\[(python|truncated)\])[^;]+;[^;]+'
    expect_equal "$(counter reported)" "$(samples)"
    watch_scene calls trace -U --no-native t:syscalls:sys_enter_getpgid
    expect_equal '[libc.so.6],scene_calls [scenes.py],<module> [scenes.py]' "$(sed -n 's/^   *//p' report | paste -sd ,)"
    watch_scene calls stackcount -f -U --no-native $GETPPID
    expect_equal '2000 1000' "$(samples 'often[^;]+;\[libc.so.6\]$') $(samples 'seldom[^;]+;\[libc.so.6\]$')"
}

@test "frame-pointer unwinding keeps the Python frames" {
    sample_scene 'chain 0.05' --unwind fp
    expect_stack "$(frames '<module>' scene_chain shops __init__ price spin)"
}

# bats test_tags=versions
@test "offcputime shows which line sleeps" {
    watch_scene naps offcputime -f --lines
    local mark
    for mark in first second; do
        expect_between 50000 $((PATIENCE * 1000000)) "$(samples "$ROOT;...;$(frame_at nap "$mark nap")")"
    done
}

is_stuck() {
    grep -qx stuck target.out && [[ $(grep -h ^State: /proc/"$1"/task/*/status | cut -f 2 | tr -d '\n') =~ ^(S.\(sleeping\)){3}$ ]]
}

# bats test_tags=kernel,versions
@test "offcputime shows the lines of threads that are blocked through the whole run" {
    start "$PYTHON" -I "$SCENES" stuck >target.out
    local target=$!
    wait_until is_stuck $target
    start_tool offcputime -f --lines -p $target
    finish_tool INT
    expect_stack "$THREAD_AT_LINES;...;$(frame_at on_lock lock)"
    expect_stack "$THREAD_AT_LINES;...;$(frame_at on_socket socket)"
    expect_stack "$ROOT;...;$(frame_at scene_stuck sleep)"
}

has_lines() {
    (($(wc -l <"$1") == $2))
}

@test "offcputime has the frames of every worker in a pool that never wakes" {
    make_cgroup
    start "${IN_CGROUP[@]}" "$CGROUP" "$PYTHON" -I "$SCENES" pool 100 >target.out
    wait_until has_lines target.out 100
    start_tool offcputime -f --lines --cgroup "$CGROUP"
    finish_tool INT
    expect_share 100 100 "$(frames scene_pool)"
}

# bats test_tags=native
@test "each of 9,000 threads has its frames" {
    start "$PYTHON" -I "$SCENES" crowd 9000 >target.out
    local target=$!
    PATIENCE=$((3 * PATIENCE)) wait_until grep -qx parked target.out
    start_tool offcputime -f -U --labels tid -p $target
    finish_tool INT
    expect_equal 9000 "$(grep -c ';start_thread;.*;parked \[scenes\.py\];' report)"
    expect_line report ';scene_crowd \[scenes\.py\];'
}

# Prints the report's total for each list of labels.
totals() {
    perl -ne '$sums{$1} += $2 if /^((?:;?\w+=[^;]*)+)(?:;.*)? (\d+)$/; END { print "$_ $sums{$_}\n" for keys %sums }' \
        report | sort
}

# bats test_tags=kernel,versions
@test "each event has the name that its thread had then, also in a container and with no user stacks" {
    make_cgroup
    start_gated target "${IN_CGROUP[@]}" "$CGROUP" \
        unshare --pid --fork --mount-proc "$PYTHON" -I "$SCENES" thread_names
    local target=$!
    start_tool stackcount -f -K --labels runtime_thread --cgroup "$CGROUP" $GETPPID
    open_gate target
    wait_for $target
    finish_tool INT
    diff <(grep -vx ready target.out | sort) <(totals)
    expect_no_line report 'scenes\.py'
}

@test "--where takes a long thread name, and a recording keeps it" {
    local name
    name=$(printf 'long%.0s' {1..200})2
    watch_scene thread_names stackcount --raw -o recording.pb.gz --where "runtime_thread=$name" $GETPPID
    run_tool symbolize -f --labels runtime_thread recording.pb.gz
    expect_equal "runtime_thread=$name 14" "$(totals)"
}

@test "a thread's name is read only if it is asked for" {
    watch_scene reuse trace --format json t:syscalls:sys_enter_getpgid
    expect_line report '"thread_name"'
    expect_no_line report runtime_thread
    watch_scene reuse trace --labels runtime_thread t:syscalls:sys_enter_getpgid
    expect_line report runtime_thread=MainThread
}

# bats test_tags=native,versions
@test "each of 1,000 threads that never wake has its name" {
    start "$PYTHON" -I "$SCENES" named_crowd 1000 >target.out
    local target=$!
    wait_until grep -qx parked target.out
    start_tool offcputime -f -K --labels tid,runtime_thread -p $target
    finish_tool INT
    diff <(sed "s/^parked/tid=$target;runtime_thread=MainThread/" target.out | sort) <(totals | sed 's/ [0-9]*$//')
}

@test "an interpreter in a container, at a path that only it can see, has its frames" {
    mkdir inside
    # shellcheck disable=SC2016
    sample_command -- unshare --pid --fork --mount-proc sh -ec \
        'mount -t tmpfs tmpfs inside; cp /usr/bin/python3 inside/app; exec inside/app -I "$0" chain 0.1' "$SCENES"
    expect_stack "^app;_start;...;$(frames scene_chain price spin)"
}

@test "a program that embeds a shared libpython has Python's frames" {
    PYTHON=$FIXTURES/embeds_python sample_scene 'chain 0.05'
    expect_every "$(frames spin)" "$MAIN;Py_BytesMain;...;$(frames '<module>' scene_chain price spin)"
}

# bats test_tags=kernel
@test "so has one that was native when sampling began" {
    mkfifo go target.gate
    # shellcheck disable=SC2016
    start FIXTURE_GATE=target.gate sh -c 'echo native; read -r _ <go; exec "$@"' - "$PYTHON" -I "$SCENES" chain 0.3 >target.out
    wait_until grep -qx native target.out
    start_sampling -U -p $!
    echo >go
    let_python_go target.out
    expect_every "$(frames spin)" "$ROOT;...;$(frames '<module>' scene_chain price spin)"
}

@test "so has one that has taken libpython's variables by copy relocations" {
    expect_equal 2 "$(readelf -rW "$FIXTURES/links_python" | grep -Ec '_COPY .*(PyCode_Type|_PyRuntime)')"
    PYTHON=$FIXTURES/links_python sample_scene 'chain 0.05'
    expect_every "$(frames spin)" "$MAIN;Py_BytesMain;...;$(frames '<module>' scene_chain price spin)"
}

# bats test_tags=native
@test "so has one that is linked with libpython.a and exports nothing; stripped, it gets a warning" {
    gcc -no-pie -o app "${SCENES%/*}/links_python.c" -l:libpython3.11.a -lm -lz -lexpat
    PYTHON=./app sample_scene 'chain 0.05'
    expect_every "$(frames spin)" "$MAIN;Py_BytesMain;...;$(frames '<module>' scene_chain price spin)"
    strip app
    sample -- ./app -I -c pass
    expect_line log 'warning: app holds a Python interpreter but not its symbols'
}

# bats test_tags=versions
@test "a greenlet's stack is whole, and has nothing of those that resumed it" {
    local root='^[^;]+;[^;]*(?:\[_greenlet\.|inner_bootstrap|g_initialstub)[^;]*'
    sample_scene greenlets
    expect_every "$(frames spin)" "$root;...;$(frames '<lambda>' task '(?:left|right)' spin)"
    expect_no_stack "$(frames spin)" "$EVALUATOR"
    watch_scene greenlets stackcount -f $GETPPID
    expect_equal 8 "$(samples "$root;...;$(frames '<lambda>' task)")"
}

# bats test_tags=versions
@test "with the interpreter's perf trampolines on, stacks are whole and have each function once" {
    "$PYTHON" -c 'import sys; sys.activate_stack_trampoline("perf")' 2>/dev/null ||
        skip "they came with Python 3.12; make test-python-versions has it"
    start_gated target "$PYTHON" -I -X perf "$SCENES" chain 0.3
    local target=$!
    start_tool profile -f -F "$RATE" -p $target
    open_gate target
    wait_for $target
    finish_tool
    grep -q ' py::spin:' /tmp/perf-$target.map
    rm /tmp/perf-$target.map
    expect_every "$(frames spin)" "$ROOT;...;$(frames '<module>' scene_chain shops __init__ price spin)"
    expect_no_stack "$(frames spin)" 'py::[^;]*|\[anon[^;]*'
    expect_no_line log 'generated code'
}

# bats test_tags=versions
@test "a cycle of frames, or a wild pointer to one, costs only the callers" {
    local what
    for what in cycle caller; do
        sample_scene "damage $what"
        expect_stack "$TRUNCATED;[^;]+;__libc_start_main;...;$(frames damage spin)"
        expect_no_stack "(?:$(frames damage);){8}[^;]+"
        expect_every "$(frames left)" "$ROOT;...;$(frames scene_damage left)"
    done
}

# bats test_tags=versions
@test "a wild name, or a huge length, costs only that name" {
    local what
    local -A shown=([name]='\[python\]' [length]='damage[^;]*' [table]=damage)
    for what in name length table; do
        sample_scene "damage $what" --lines
        expect_stack "$ROOT;...;$(frames scene_damage "${shown[$what]}" spin)" "!$(frames left)"
    done
}

# bats test_tags=versions
@test "huge line tables cost lines, since an event reads only so much of them" {
    watch_scene tables stackcount -f --lines $GETPPID
    keep_python_frames
    expect_equal 1 "$(samples "^<module> \\[scenes.py\\];...;(?:$(frames padded);){5}$(frame_at often often)")"
}

@test "an unknown version has native stacks, and one warning for all its processes" {
    local address start offset
    cp /usr/bin/python3 future
    address=0x$(nm -D future | awk '$3 == "Py_Version" { print $1 }')
    read -r start offset < <(objdump -h future | awk '$2 == ".rodata" { print "0x" $4, "0x" $6 }')
    printf '\x63' | dd of=future bs=1 seek=$((address - start + offset + 2)) conv=notrunc status=none

    # shellcheck disable=SC2016
    sample -- sh -c './future -I "$0" chain 0.05; ./future -I "$0" chain 0.05' "$SCENES"
    expect_stack "$ROOT;...;$EVALUATOR"
    expect_no_line report 'scenes\.py'
    expect_equal 1 "$(grep -c 'future is an unknown version of Python' log)"
}

# bats test_tags=free-threaded
@test "a free-threaded build has native stacks and one warning" {
    "$PYTHON" -VV | grep -q free-thread || skip "make test-python-versions has such a build"
    sample_scene threads
    expect_stack "$THREAD;...;$EVALUATOR"
    expect_no_line report 'scenes\.py'
    expect_equal 1 "$(grep -c 'is a free-threaded build of Python' log)"
}
