#!/usr/bin/env bats
# --unit and --container, on each layout of cgroups.

load helpers/common
load helpers/profile

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    ID=$(head -c 32 /dev/urandom | sha256sum | cut -c -64)
    UNIT=ws-${ID:0:12}
    fixture_as member chain
    fixture_as outsider chain
}

# expect_samples_of FOLDER OPTION...: a process that is there already and one that joins below, and no other.
expect_samples_of() {
    local folder=$1 resident
    shift
    cp member resident
    mkdir "$folder/below"
    rm -f resident.gate
    start_gated resident "${IN_CGROUP[@]}" "$folder" ./resident
    resident=$!
    start_sampling "$@"
    "${IN_CGROUP[@]}" "$folder/below" ./member
    "${IN_CGROUP[@]}" "${folder%/*}" ./outsider
    open_gate resident
    wait_for $resident
    kill -INT "$TOOL_PID" || true # it may have ended with its last target
    finish_tool
    expect_chain_in resident
    expect_chain_in member
    expect_no_stack ^outsider
}

# occupy FOLDER...: makes each cgroup, with a process in it.
occupy() {
    local folder
    for folder; do
        mkdir -p "$folder"
        start sleep 600
        echo $! >"$folder/cgroup.procs"
    done
}

@test "--container takes the start of an id, however the runtime names the cgroup" {
    local name
    make_cgroup
    occupy "$CGROUP/libpod-conmon-$ID.scope"
    for name in "docker-$ID.scope" "$ID" "pod.slice:cri-containerd:$ID"; do
        mkdir "$CGROUP/$name"
        expect_samples_of "$CGROUP/$name" --container "${ID:0:12}"
        expect_line log "ready: tracing container ${ID:0:12} \($CGROUP/$name\)"
    done
}

@test "--container refuses what starts no id, or two, or is a name" {
    make_cgroup
    run_tool profile --container "containerd://$ID" 1
    expect_error 1 "no running container.* $ID"
    occupy "$CGROUP/docker-${ID:0:63}"{0,1}.scope
    run_tool profile --container "${ID:0:12}" 1
    expect_error 1 "${ID:0:63}0" "${ID:0:63}1" 'give more'
    run_tool profile --container web 1
    expect_error 2 web 'hex digits'
}

@test "--unit takes a service by its name, and not one of that name in a container" {
    make_cgroup
    mkdir "$CGROUP/$UNIT.service"
    occupy "$CGROUP/docker-$ID.scope/system.slice/$UNIT.service"
    expect_samples_of "$CGROUP/$UNIT.service" --unit "$UNIT"
}

@test "--unit refuses a unit that is not running, or that two users run" {
    make_cgroup
    run_tool profile --unit "$UNIT.scope" 1
    expect_error 1 "no unit $UNIT.scope is running"
    occupy "$CGROUP"/user@100{0,1}.service/"$UNIT.service"
    run_tool profile --unit "$UNIT" 1
    expect_error 1 user@1000 user@1001 --cgroup
}

@test "an empty report says that the cgroup had no process" {
    make_cgroup
    sample --cgroup "$CGROUP" 10ms
    expect_line log 'no process was in that cgroup$'
}

# Two hierarchies, since ids repeat from one to the next.
sample_in_version_1() {
    mount -t tmpfs tmpfs /sys/fs/cgroup
    mkdir /sys/fs/cgroup/{first,second,unified}
    mount -t cgroup -o none,name=first cgroup /sys/fs/cgroup/first
    mount -t cgroup -o none,name=second cgroup /sys/fs/cgroup/second
    mkdir /sys/fs/cgroup/{first,second}/{plain,"$ID"}
    echo $$ >/sys/fs/cgroup/first/plain/cgroup.procs
    expect_samples_of /sys/fs/cgroup/second/plain --cgroup /sys/fs/cgroup/second/plain

    # Both versions, and the runtime uses only the old one.
    mount -t cgroup2 cgroup2 /sys/fs/cgroup/unified
    mkdir "/sys/fs/cgroup/unified/$ID"
    expect_samples_of "/sys/fs/cgroup/second/$ID" --container "${ID:0:12}"
    rmdir "/sys/fs/cgroup/unified/$ID"

    start_gated last "${IN_CGROUP[@]}" /sys/fs/cgroup/second/plain ./member
    start_sampling --cgroup /sys/fs/cgroup/second/plain
    open_gate last
    finish_tool
}

# bats test_tags=guest
@test "cgroups of version 1 are targets, alone and beside version 2, and a run ends when its own is empty" {
    export ID
    export -f expect_samples_of start_sampling
    in_mount_namespace sample_in_version_1
}

# boot_systemd unified|hybrid|legacy: as the first process of namespaces of its own, with one service.
boot_systemd() {
    mkdir -p units generators
    printf '[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=%s 600000\n' "$PWD/member" >units/shop.service
    cat >boot <<'END'
mount -t tmpfs tmpfs /sys/fs/cgroup
if [ "$1" = unified ]; then
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
else
    mkdir /sys/fs/cgroup/systemd /sys/fs/cgroup/unified
    mount -t cgroup -o none,name=systemd cgroup /sys/fs/cgroup/systemd
    [ "$1" = legacy ] || mount -t cgroup2 cgroup2 /sys/fs/cgroup/unified
fi
mkdir -p /run/systemd
mount -t tmpfs tmpfs /run/systemd
export container=test SYSTEMD_UNIT_PATH=$PWD/units
export SYSTEMD_GENERATOR_PATH=$PWD/generators SYSTEMD_ENVIRONMENT_GENERATOR_PATH=$PWD/generators
exec /lib/systemd/systemd --unit=shop.service --log-target=null
END
    # A hierarchy can be made only in the first cgroup namespace.
    mkdir "$CGROUP/$1" "named-$1"
    # shellcheck disable=SC2016
    start unshare --mount sh -ec '
        mount -t cgroup -o none,name=systemd cgroup "named-$0"
        echo $$ >"$(mktemp -d "named-$0/XXXXXX")/cgroup.procs"
        echo $$ >"$CGROUP/$0/cgroup.procs"
        exec unshare --cgroup --pid --fork --kill-child --mount-proc sh -e boot "$0"' "$1"
    local outer=$!
    wait_until pgrep --exact --parent $outer systemd >systemd.pid
    INSIDE=(nsenter --target "$(<systemd.pid)" --mount --pid --cgroup --wd="$PWD")
    wait_until "${INSIDE[@]}" systemctl --quiet is-active shop 2>/dev/null
}

# Whether the service's process has had enough time on a CPU to be sampled, since `ticks` was written.
service_has_worked() {
    (($(service_ticks) > $(<ticks) + 50))
}

service_ticks() {
    "${INSIDE[@]}" cat "/proc/${PIDS[-1]}/stat" | awk '{ print $14 + $15 }'
}

# bats test_tags=guest,x86
@test "--unit samples a service of systemd through a restart until it stops, with each layout of cgroups" {
    local layout action
    make_cgroup
    for layout in unified hybrid legacy; do
        boot_systemd $layout
        start_tool "${INSIDE[@]}" profile -f -F "$RATE" --unit shop --labels pid
        expect_line log 'ready: tracing unit shop \(/sys/fs/cgroup/([a-z]+/)?system.slice/shop.service\)'
        PIDS=()
        for action in restart stop; do
            PIDS+=("$("${INSIDE[@]}" systemctl show --property MainPID --value shop)")
            service_ticks >ticks
            wait_until service_has_worked
            "${INSIDE[@]}" systemctl $action shop
        done
        finish_tool
        expect_stack "^pid=${PIDS[0]}" "$MAIN;$CHAIN"
        expect_stack "^pid=${PIDS[1]}" "$MAIN;$CHAIN"
        expect_no_stack "!^pid=(${PIDS[0]}|${PIDS[1]})"
        kill_started_processes
    done
}
