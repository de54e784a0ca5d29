#!/usr/bin/env bats
# --comm and --tree, and what an empty report says of its target.

load helpers/common
load helpers/gunicorn
load helpers/profile

# The kernel announces a new name, which makes the process a target, some microseconds before it stores it.
RENAMING=__set_task_comm

# No other process on the machine has these names. The kernel keeps only 15 bytes of the long one.
setup() {
    cd "$BATS_TEST_TMPDIR" || return
    NAME=$(mktemp -u wsXXXXXXXX)
    LONG=$NAME-with-a-long-name
}

# bats test_tags=kernel
@test "--comm samples the processes of each name, those that run already and those that start later" {
    fixture_as "$NAME" chain
    fixture_as "$NAME-2" chain
    fixture_as "$NAME-3" chain
    start_gated early "./$NAME"
    local early=$!
    start_sampling --comm "$NAME" --comm "$NAME-2"
    expect_line log "ready: tracing processes named $NAME or $NAME-2 \(1 now\)$"
    open_gate early
    wait_for $early
    "./$NAME-2"
    "./$NAME-3"
    finish_tool INT
    expect_chain_in "$NAME"
    expect_chain_in "$NAME-2"
    expect_no_stack "!^$NAME(-2)?" "!$RENAMING"
}

# bats test_tags=kernel
@test "--comm tells long names apart by the bytes that the kernel drops, in programs and in scripts" {
    local name pids=() wanted=()
    mkdir scripts
    for name in "$LONG" "$LONG-too"; do
        fixture_as "$name" chain
        # The fixture takes the script's path for a time, so it is given one first.
        echo "#!$FIXTURES/chain 60" >"scripts/$name"
        chmod +x "scripts/$name"
        start_gated "program-$name" "./$name"
        pids+=($!)
        start_gated "script-$name" "scripts/$name"
        pids+=($!)
    done
    start_sampling --comm "$LONG" --labels pid
    open_gate {program,script}-"$LONG"{,-too}
    for name in {.,scripts}/"$LONG"{,-too}; do
        start "$name"
        pids+=($!)
    done
    for name in "${pids[@]}"; do
        wait_for "$name"
    done
    finish_tool INT
    wanted=("${pids[0]}" "${pids[1]}" "${pids[4]}" "${pids[6]}")
    expect_equal "$(printf 'pid=%s\n' "${wanted[@]}" | sort)" "$(cut -d ';' -f 1 report | sort -u)"
}

@test "--comm takes a long name as ps cuts it short" {
    fixture_as "$LONG" chain
    start_sampling --comm "${LONG:0:15}"
    "./$LONG"
    finish_tool INT
    expect_chain_in "${LONG:0:15}"
}

@test "--comm goes by the name of the process, not by those of its threads" {
    fixture_as "$NAME" threads
    start_sampling --comm "$NAME"
    "./$NAME" red >/dev/null
    "$FIXTURES/threads" "$NAME" green >/dev/null
    finish_tool INT
    expect_stack ^red "$THREAD;worker;burn"
    expect_no_stack "^(green|$NAME);...;burn"
}

# bats test_tags=kernel
@test "--comm takes a process from when it has the name as its title, with its forks, until its next exec" {
    start_sampling --comm "$NAME" --interval 50ms
    start_gated target "$FIXTURES/retitle" "$NAME: master" "$FIXTURES/chain"
    local target=$!
    # What it had mapped before it took the name can be read only until its exec.
    wait_until has_samples 1 after_title
    open_gate target
    wait_for $target
    finish_tool INT
    expect_stack 'main;after_title;burn'
    expect_stack '^worker' "$MAIN;in_worker;burn"
    expect_no_stack before_title
    expect_no_stack ^chain
}

@test "--comm finds a title, and a fork with another name, in processes that run already" {
    start_gated target "$FIXTURES/retitle" "$NAME: master"
    local target=$!
    start_sampling --comm "$NAME"
    expect_line log '\(2 now\)'
    open_gate target
    wait_for $target
    finish_tool INT
    expect_stack '^worker' "$MAIN;in_worker;burn"
}

@test "--comm keeps a process that renames itself, and takes it again when it comes back by an exec" {
    fixture_as "$NAME" retitle
    mkdir again
    cp "$FIXTURES/chain" "again/$NAME"
    start_sampling --comm "$NAME"
    "./$NAME" renamed "$FIXTURES/retitle" stranger "again/$NAME"
    finish_tool INT
    expect_stack ^renamed "$MAIN;after_title;burn"
    expect_stack "^$NAME" "$MAIN;$CHAIN"
    expect_no_stack '^(retitle|stranger)' "!$RENAMING"
}

@test "--comm opens no file of another program, even of one that a target runs" {
    cp /bin/sh "$NAME"
    fixture_as stranger chain
    start_tool strace -f -y -o calls -e trace=openat,openat2 profile -f --comm "$NAME"
    local tracer=$TOOL_PID
    "./$NAME" -c './stranger; true'
    ./stranger
    kill -INT "$(pgrep --parent "$tracer")"
    finish_tool
    expect_line calls "/$NAME"
    expect_no_line calls stranger
}

# bats test_tags=kernel
@test "--tree adds descendants, those that run already and those that start later" {
    local target shell
    cp /bin/sh "$NAME"
    fixture_as early chain
    fixture_as late chain
    fixture_as bystander chain
    for target in -p --comm; do
        start_gated "root$target" "./$NAME" -c '(./early; true); env -u FIXTURE_GATE ./late; true'
        shell=$!
        start_sampling --tree "$target" "$([[ $target == -p ]] && echo $shell || echo "$NAME")"
        expect_line log 'and descendants \(3 now\)'
        ./bystander
        open_gate "root$target"
        wait_for $shell
        if [[ $target == -p ]]; then finish_tool; else finish_tool INT; fi
        expect_chain_in early
        expect_chain_in late
        expect_no_stack ^bystander
    done
}

# bats test_tags=native
@test "--comm stays with gunicorn as it takes its titles and forks its workers, whose Python frames are whole" {
    ln -s /usr/bin/gunicorn "$NAME"
    start_sampling --comm "$NAME"
    start_gunicorn "./$NAME"
    ask_gunicorn 0.1
    finish_tool INT
    expect_every 'add_up_prices[^;]*' '^gunicorn: worke;_start;...;Arbiter.spawn_worker[^;]*;...;application[^;]*;add_up_prices[^;]*'
}

@test "every tool takes --comm" {
    local tool
    fixture_as "$NAME" retitle
    for tool in "stackbuildid -f -F $RATE" 'offcputime -f' "stackcount -f ./$NAME:in_worker" "trace ./$NAME:in_worker"; do
        # shellcheck disable=SC2086
        start_tool $tool --comm "$NAME"
        ln -f "$NAME" stranger
        ./stranger stranger
        "./$NAME" "$NAME"
        finish_tool INT
        expect_no_line report stranger
        case $tool in
        stackcount*) expect_equal 1 "$(samples "$MAIN;in_worker")" ;;
        trace*) expect_equal 1 "$(grep -c 'worker  *in_worker' report)" ;;
        *) expect_line report "^$NAME;" ;;
        esac
    done
}

@test "offcputime counts no wait of a program that a target of --comm has become" {
    fixture_as "$NAME" retitle
    start_tool offcputime -f --comm "$NAME"
    "./$NAME" "$NAME" /bin/sleep 0.1
    finish_tool INT
    expect_stack "^$NAME" 'main;reap'
    expect_no_stack 'clock_nanosleep'
    expect_no_line log 'not timed'
}

@test "an empty report counts the children that were left out" {
    start sh -c 'for _ in 1 2 3 4 5 6 7 8; do sleep 600 & done; echo ready; wait' >parent.out
    local parent=$!
    wait_until grep -q ready parent.out
    wait_until grep -q '^State:.S' /proc/$parent/status
    sample -p $parent 10ms
    expect_line log '^profile: 0 samples, 0 lost; its 8 children were not traced; add --tree$'
    sample -p $parent --follow 10ms
    expect_line log 'its 8 children'
    run_tool trace -p $parent --tree --duration 10ms sys_chroot
    expect_line log '^trace: 0 events, 0 lost$'
}

@test "an empty report tells of children that have ended, of other programs, and of a name that nothing had" {
    start_gated target "$FIXTURES/fork"
    start_tool trace -p $! sys_chroot
    open_gate target
    finish_tool
    expect_line log 'its child was not traced; add --tree$'

    cp /bin/sh "$NAME"
    start_tool trace --comm "$NAME" sys_chroot
    "./$NAME" -c 'exec /bin/true'
    finish_tool INT
    expect_line log 'other programs that it ran were not traced; add --tree$'

    sample --comm "$NAME" 10ms
    expect_line log 'no process had that name'
}

@test "a name that no process could have, too many names, and targets that conflict are refused" {
    run_tool profile --comm '' 1
    expect_error 2 '1 to 255 bytes'
    run_tool profile --comm "/usr/bin/$NAME" 1
    expect_error 2 'is a path'
    run_tool profile --comm="$NAME"{1..17} 1
    expect_error 2 'more than 16'
    run_tool profile --comm "$NAME" -p $$ 1
    expect_error 2 '-p and --comm'
    run_tool profile --tree --unit "$NAME" 1
    expect_error 2 '--tree.*-p or --comm'
}
