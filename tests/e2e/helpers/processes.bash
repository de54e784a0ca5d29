# Background processes: starting them, waiting for them to get somewhere, and cleaning up after them.

# In seconds. Only a failing test waits this long.
PATIENCE=$((20 * ${TIME_SCALE:-1}))

STARTED_PIDS=()

# start COMMAND...: runs it in the background, and leaves its pid in $!.
# It gets a process group of its own, so that its children can be killed with it, and the signals that a
# shell makes background jobs ignore. Descriptor 3 is closed because bats waits for all who hold it.
start() {
    setsid env --default-signal "$@" 3>&- &
    STARTED_PIDS+=($!)
}

kill_started_processes() {
    local pid
    for pid in "${STARTED_PIDS[@]}"; do
        kill -KILL -- "-$pid" || continue
        wait "$pid" || true
    done 2>/dev/null
}

# wait_until COMMAND...: repeats it until it succeeds.
wait_until() {
    local deadline=$((SECONDS + PATIENCE))
    until "$@"; do
        ((SECONDS < deadline)) || fail "gave up waiting for: $*" || return
        sleep "${TIME_SCALE:-1}e-2"
    done
}

has_ended() {
    [[ ! -e /proc/$1 ]]
}

# wait_for PID: waits for a started process to end, and returns its status.
wait_for() {
    wait_until has_ended "$1" && wait "$1"
}

# start_gated NAME COMMAND...: starts a fixture, and returns once it is blocked in wait_at_gate().
# Its pid is in $! and its output in NAME.out.
start_gated() {
    local name=$1
    shift
    mkfifo "$name.gate"
    start FIXTURE_GATE="$PWD/$name.gate" "$@" >"$name.out"
    wait_until grep -qx ready "$name.out"
}

# open_gate NAME...: lets those fixtures do their work.
open_gate() {
    local name
    for name; do
        echo 1<>"$name.gate"
    done
}

# fixture_as NAME FIXTURE: copies a fixture to ./NAME, so that its processes are told apart by that name.
fixture_as() {
    cp "$FIXTURES/$2" "$1"
}

# Prints the numbers of the CPUs that this process may use and that are online, one per line.
allowed_cpus() {
    taskset --cpu-list --pid $$ | perl -ne 'print "$_\n" for map { /(\d+)-(\d+)/ ? $1 .. $2 : $_ } s/.*://r =~ /[\d-]+/g'
}

# set_second_guest_cpu 0|1: takes it offline or online until the end of the test; outside a guest, does nothing.
set_second_guest_cpu() {
    [[ ! -d /run/guest ]] || echo "$1" >/sys/devices/system/cpu/cpu1/online
}

SAVED_SYSCTLS=()

# set_sysctl NAME VALUE: until the end of the test. It holds for the whole machine, so it is refused outside a guest.
set_sysctl() {
    [[ -d /run/guest ]] || fail "not in a guest" || return
    SAVED_SYSCTLS=("$1=$(sysctl -n "$1")" "${SAVED_SYSCTLS[@]}")
    sysctl -qw "$1=$2"
}

restore_sysctls() {
    ((${#SAVED_SYSCTLS[@]} == 0)) || sysctl -qw "${SAVED_SYSCTLS[@]}"
}
