# Loaded by every test file: where things are, and what happens around each test.
#
# Tests write only in their own temporary directory, where they start.
#   WHOLESTACK_BUILD  the directory that holds bin/ and fixtures/ (default: build/ in the repository)
#   TIME_SCALE        multiplies every time-out and the fixtures' work, for emulated machines
# Tags:
#   kernel  runs on each of the x86-64 guests' kernels. Give it to the fewest tests that reach each BPF program,
#           each path in one that reads the kernel's structures, and each kernel feature that user space relies on
#   guest   traces or changes the whole system, so it runs in guests only
#   native  is left out of the arm64 guest: it asserts on rates or short times, or needs the build's tools
#   x86     needs that architecture's registers, system calls or compiler defaults, or its kernel's options
# A test skips only on a fact of the machine, and only where tests/expected-skips says so.

HELPERS=${BASH_SOURCE[0]%/*}
BUILD=${WHOLESTACK_BUILD:-$HELPERS/../../../build}
[[ $BUILD == /* && $BUILD != *..* ]] || BUILD=$(realpath -m "$BUILD")
export BIN=$BUILD/bin FIXTURES=$BUILD/fixtures
export PATH=$BIN:$PATH:/usr/sbin:/sbin LC_ALL=C
unset DEBUGINFOD_URLS # a test asks no server but its own

# Samples a second. An emulated CPU would do little but take them at the full rate, and TIME_SCALE makes up for it.
export RATE=999
[[ ! -d /run/guest || $HOSTTYPE != x86_64 ]] || RATE=199

# shellcheck source-path=SCRIPTDIR
{
    # shellcheck source=x86_64.bash
    source "$HELPERS/$HOSTTYPE.bash"
    source "$HELPERS/processes.bash"
    source "$HELPERS/tool.bash"
    source "$HELPERS/stacks.bash"
    source "$HELPERS/containers.bash"
    source "$HELPERS/elf.bash"
}

# bats records the call stack before every command, in case that one fails. That takes longer than most commands
# do, and half of a guest's time. Here it is recorded at the failure instead.
if declare -F bats_setup_tracing >/dev/null; then
    eval "original_$(declare -f bats_setup_tracing)"
    bats_setup_tracing() {
        original_bats_setup_tracing
        trap - DEBUG
        trap 'bats_error_trap; bats_debug_trap "$BASH_SOURCE"' ERR
        # shellcheck disable=SC2034 # what they hold by now would be shown for an exit or a failed teardown
        BATS_DEBUG_LAST_STACK_TRACE=() BATS_DEBUG_LASTLAST_STACK_TRACE=()
    }
fi

setup() {
    cd "$BATS_TEST_TMPDIR" || return
}

teardown() {
    kill_started_processes
    remove_cgroups
    set_second_guest_cpu $((${GUEST_CPUS:-1} - 1))
    restore_sysctls
    [[ -n ${BATS_TEST_COMPLETED-} ]] || show_tool_output
}

fail() {
    printf '%s\n' "$@" >&2
    return 1
}

# expect_between LOW HIGH VALUE
expect_between() {
    (($1 <= $3 && $3 <= $2)) || fail "expected $1 to $2, got $3"
}

# expect_equal EXPECTED ACTUAL
expect_equal() {
    [[ $1 == "$2" ]] || fail "expected: $1" "     got: $2"
}

# expect_line FILE REGEX: some line matches the extended regular expression.
expect_line() {
    grep -Eq -- "$2" "$1" || fail "no line of $1 matches: $2"
}

# expect_no_line FILE REGEX
expect_no_line() {
    [[ -e $1 ]] || fail "there is no $1" || return
    ! grep -E -- "$2" "$1" || fail "no line of $1 should match: $2"
}

expect_empty() {
    [[ -e $1 && ! -s $1 ]] || fail "$1 should be empty"
}

stolen_us() {
    awk -v irq="$1" '$1 == "cpu" { printf "%.0f\n", (irq * ($7 + $8) + $9) * 10000 }' /proc/stat
}

# noting_stolen COMMAND...: sets $STOLEN to the microseconds, over all CPUs, that the kernel left out of the CPU time
# of threads that were running: what a hypervisor took, and with CONFIG_IRQ_TIME_ACCOUNTING what interrupts did.
noting_stolen() {
    local times_interrupts=0
    ! grep -aq irqtime_account_irq /sys/kernel/btf/vmlinux || times_interrupts=1
    STOLEN=$(stolen_us $times_interrupts)
    "$@"
    STOLEN=$(($(stolen_us $times_interrupts) - STOLEN))
}

has_resume_tracepoint() {
    grep -aq btf_trace_sched_exit_tp /sys/kernel/btf/vmlinux
}

# While a hook is preempted, the kernel skips it for the other threads on that CPU. Emulation makes that likely, so
# there this keeps the test's processes from preempting each other.
forgo_preemption() {
    [[ ! -d /run/guest || $(dmesg) != *'Dynamic Preempt: lazy'* ]] || chrt --fifo --pid 1 $BASHPID
}
