# The parts that containers are made of: namespaces and cgroups.

# in_namespaces UNSHARE_OPTION... FUNCTION: runs a function of the test file in a new shell under
# unshare(1). It has these helpers, and stops at its first failing command, as a test does.
in_namespaces() {
    local function=${*: -1}
    unshare "${@:1:$#-1}" bash -ec "source ${HELPERS@Q}/common.bash; $(declare -f "$function"); $function"
}

# The function's shell is pid 1, and all that it started ends with it.
in_pid_namespace() {
    in_namespaces --pid --fork --kill-child --mount-proc "$1"
}

in_mount_namespace() {
    in_namespaces --mount "$1"
}

# set_next_pid PID: chooses the id of the next process or thread. Only for use inside in_pid_namespace.
set_next_pid() {
    (($$ == 1)) || fail "not in a private pid namespace" || return
    echo $(($1 - 1)) >/proc/sys/kernel/ns_last_pid
}

# start_with_pid PID COMMAND...: later processes get fresh ids, for bash forgets the status of a child whose pid it
# sees again.
start_with_pid() {
    local last
    last=$(</proc/sys/kernel/ns_last_pid)
    set_next_pid "$1"
    start "${@:2}"
    set_next_pid $((last + 1))
    expect_equal "$1" $!
}

cgroup_mount() {
    findmnt --types cgroup2 --first-only --noheadings --output TARGET || fail "cgroup v2 is not mounted"
}

# Makes an empty cgroup, which is removed after the test. Its folder is in $CGROUP.
make_cgroup() {
    local mount
    mount=$(cgroup_mount)
    CGROUP=$(mktemp -d "$mount/wholestack-test.XXXXXX")
    export CGROUP
}

remove_cgroups() {
    [[ -z ${CGROUP-} ]] || wait_until find "$CGROUP" -depth -type d -delete
}

# "${IN_CGROUP[@]}" FOLDER COMMAND...: runs it in that cgroup. Not a function, so that other programs can
# run it too.
# shellcheck disable=SC2016,SC2034
IN_CGROUP=(sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"')

# pin_id_set PATH ID: pins a BPF hash that holds one 64-bit key, in the form that bcc's --cgroupmap and
# --mntnsmap take. Mounts a file system on the folder of PATH, so it is for use inside in_mount_namespace.
pin_id_set() {
    local key
    read -ra key < <(perl -e 'print join(" ", unpack "C8", pack "Q", shift), "\n"' "$2")
    mkdir "${1%/*}"
    mount -t bpf bpf "${1%/*}"
    bpftool map create "$1" type hash key 8 value 8 entries 8 name ids
    bpftool map update pinned "$1" key "${key[@]}" value "${key[@]}"
}
