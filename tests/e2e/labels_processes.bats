#!/usr/bin/env bats
# Labels as processes start, fork, exec and move between cgroups.

load helpers/common
load helpers/labels

# Traces the fixture's mode `repeat`, whose checkpoint is "stop-TENANT".
start_tracing() {
    start_tool trace -v --format json "$CHECKPOINT \"%s\", args->filename" "$@"
}

# stop_once_labelled TENANT
stop_once_labelled() {
    wait_until grep -q "\"tenant\":\"$1\"" report
    touch "stop-$1"
}

expect_no_wrong_tenant() {
    own_labels >labels
    expect_equal '' "$(grep -Ev '^stop-(\w+): tenant=\1$|:$' labels)"
}

@test "a new program gets its labels and never the last one's, and its events before that are counted" {
    start_tracing -- "$LABELLED/glibc-program" repeat one "$LABELLED/musl-tlsdesc" repeat two \
        "$LABELLED/glibc-global-dynamic-dlopen" repeat three
    stop_once_labelled one
    stop_once_labelled two
    stop_once_labelled three
    finish_tool
    expect_no_wrong_tenant
    expect_between "$(grep -c '^stop-.*:$' labels)" "$(grep -c ':$' labels)" "$(counter 'labels, not yet located')"
}

@test "a program that cannot be read does not inherit the way to the last one's labels" {
    start_each "$LABELLED/glibc-program" repeat one "$LABELLED/glibc-abi-2" nap 1
    touch stop-one
    trace_checkpoints
    expect_labels 'stop-one: tenant=one' acme: globex:
}

@test "a library that is opened during the run brings its labels" {
    start_each "$LABELLED/musl-tlsdesc-large-dlopen" repeat late
    start_tracing -p "$PIDS"
    open_gate "${GATES[@]}"
    stop_once_labelled late
    finish_tool
    expect_no_wrong_tenant
}

# bats test_tags=kernel
@test "the workers of a pre-forking server have labels from their first event" {
    start_each "$LABELLED/glibc-tlsdesc" prefork 2
    trace_checkpoints --follow
    expect_checkpoints 2 2
}

@test "a running process that joins the cgroup gets its labels" {
    make_cgroup
    start_each "$LABELLED/glibc-tlsdesc" repeat joiner
    start_tracing --cgroup "$CGROUP"
    echo "$PIDS" >"$CGROUP/cgroup.procs"
    open_gate "${GATES[@]}"
    stop_once_labelled joiner
    finish_tool INT
    expect_no_wrong_tenant
}

# bats test_tags=kernel
@test "cgroup and container are read at each event, and a short id selects a container" {
    local id=$ACME_TRACE$GLOBEX_TRACE other=$GLOBEX_TRACE$ACME_TRACE folder
    make_cgroup
    for folder in "docker-$id.scope" "kubepods/pod1/$other" "libpod-conmon-$id.scope" "libpod-$id.scope/container"; do
        mkdir -p "$CGROUP/$folder"
        echo "echo \$\$ >'$CGROUP/$folder/cgroup.procs'; '$LABELLED/musl-static' flood 3 9"
    done >moves
    run_tool stackcount -f --labels container,cgroup --where "container=${id:0:12}" "$CHECKPOINT" -- sh moves
    expect_equal 3 "$(samples "^container=$id;cgroup=[^;]*/${CGROUP##*/}/docker-$id.scope" flood)"
    expect_equal 3 "$(samples "^container=$id;cgroup=[^;]*/libpod-$id.scope/container" flood)"
    expect_equal 6 "$(samples flood)"
}

@test "a process in other pid and mount namespaces has its labels" {
    mkdir root
    start_gated server unshare --pid --fork --mount sh -c \
        "mount -t tmpfs none root &&
         cp '$LABELLED/glibc-tlsdesc' '$LABELLED/libglibc-tlsdesc.so' root && exec root/glibc-tlsdesc nap 2"
    PIDS=$(pgrep --parent $!) GATES=(server)
    trace_checkpoints
    expect_checkpoints 1 2
}
