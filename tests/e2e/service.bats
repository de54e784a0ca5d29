#!/usr/bin/env bats
# A tool that is left running: --metrics, --max-cpu, and the package's unit.
# shellcheck disable=SC2030,SC2031 # each test has its own copy of the helpers' variables

load helpers/common

# metric NAME [REGEX] [FILE]: prints the sum of its series whose labels match, without its fraction.
metric() {
    NAME=$1 LABELS=${2-} perl -ne '$sum += $2 if /^wholestack_$ENV{NAME}\{(.*$ENV{LABELS}.*)\} (\S+)$/;
        END { print int $sum }' "${3:-own.prom}"
}

# metric_is NAME COMPARISON
metric_is() {
    local value
    value=$(metric "$1")
    (("$value $2"))
}

@test "--metrics has the accounts while a run without intervals goes on, and at its end those of the report" {
    start "$FIXTURES/deep_shares" 600000
    local target=$!
    wait_until grep -qx deep_shares /proc/$target/comm
    kill -STOP $target # so that nothing is seen before the file is open
    wait_until grep -q '^State:.T' /proc/$target/status
    start_tool profile -f -F 199 --max-depth 100 --metrics own.prom -p $target
    expect_line own.prom '^wholestack_lost_total\{tool="profile",file="own.prom",unit="samples",cause="buffer full"\} 0$'
    exec 4<own.prom
    kill -CONT $target
    wait_until metric_is truncated_total '> 10'
    cp own.prom one.prom
    expect_between "$(metric truncated_total 'depth limit' one.prom)" "$(metric seen_total '' one.prom)" \
        "$(metric reported_total '' one.prom)"
    expect_equal 199 "$(metric sampling_rate_hertz)"
    local resident
    resident=$(awk '/^VmRSS/ { print $2 * 1024 }' "/proc/$TOOL_PID/status")
    expect_between $((resident / 2)) $((resident * 2)) "$(metric resident_memory_bytes)"
    # A reader of the first version still has all of that.
    cat <&4 >first.prom
    expect_line first.prom '^wholestack_seen_total.* 0$'
    expect_line first.prom '^wholestack_sampling_rate_hertz'

    finish_tool INT
    expect_equal "$(samples .+)" "$(metric reported_total)"
    expect_equal "$(samples "$TRUNCATED")" "$(metric truncated_total)"
    expect_equal "$(metric seen_total)" $(($(metric reported_total) + $(metric lost_total)))
    expect_equal '' "$(grep -v '^#' own.prom | sed 's/ [^ ]*$//' | sort | uniq -d)"
}

@test "a file for --metrics that cannot be written stops a run from starting, but not from going on" {
    mkfifo pipe
    run_tool profile --metrics pipe -- echo ran
    expect_error 1 'no regular file' 'another --metrics'
    run_tool offcputime --metrics gone/own.prom -- echo ran
    expect_error 1 gone 'another --metrics'
    run_tool offcputime --metrics ./both -o both -- echo ran
    expect_error 1 'would replace the report' 'another --metrics'

    mkdir gone
    start_tool offcputime -f --interval 100ms --metrics gone/own.prom -- sleep 600
    mv gone away
    wait_until grep -q 'warning: the metrics are out of date' log
    mkdir gone
    wait_until test -e gone/own.prom
    end_command
    expect_line gone/own.prom '^wholestack_reported_total\{.*unit="seconds"\} [0-9.]*[1-9]'
    expect_equal 1 "$(grep -c warning log)"
}

@test "--max-cpu is refused if it is no percentage, or the tool has no rate" {
    local value
    for value in 0 101 nan 1x ''; do
        run_tool profile --max-cpu "$value" -- true
        expect_error 2 'invalid percentage'
    done
    run_tool offcputime --max-cpu 1 -- true
    expect_error 2 'offcputime has none'
}

# expect_cpu_time MICROSECONDS: within a tenth of the fixture's. That is the 2 s that it was asked for, and its own
# clock adds any time for which a hypervisor stalled it, but for what is known to be $STOLEN.
expect_cpu_time() {
    local own
    own=$(awk '$1 == "cpu" { print $2 }' report log)
    expect_between 1800000 $((own * 11 / 10 + STOLEN)) "$1"
}

# The limit cannot be met, so the rate falls to its floor of 156 Hz: some 300 samples, a few to each turn.
# The stack is shallow, so that a slow machine loses none of them before the rate has fallen.
# bats test_tags=native
@test "under --max-cpu, profile gives a program its own CPU time, and each function its share" {
    noting_stolen run_tool profile -U -F 9999 --max-cpu 0.001 -o cpu.pb.gz -- "$FIXTURES/deep_shares" 2000 1
    expect_line log 'lowered the rate as far as 1/64'
    expect_line log 'warning: even at 1/64 of the rate'
    local total
    total=$(go tool pprof -symbolize none -top -unit us cpu.pb.gz | sed -nE 's/.* of ([0-9]+)[.0-9]*us total.*/\1/p')
    expect_cpu_time "$total"
    stackview -f cpu.pb.gz >report
    expect_share 53 67 larger
    expect_share 33 47 smaller
}

# bats test_tags=native
@test "so does walltime" {
    noting_stolen run_tool walltime -f -U -F 9999 --max-cpu 0.001 --where wait=none -- "$FIXTURES/deep_shares" 2000 1
    expect_line log 'lowered the rate as far as 1/64'
    expect_cpu_time "$(samples 'larger|smaller')"
    expect_share 52 68 larger
}

# In nanoseconds.
cpu_time_of() {
    awk '{ sum += $1 } END { printf "%.0f", sum }' "/proc/$1"/task/*/schedstat
}

has_run_for() {
    ((${EPOCHREALTIME/./} > $1 + $2 * 1000000))
}

# bats test_tags=native
@test "--max-cpu keeps the tool within its limit, and the rate comes back when it can" {
    start "$FIXTURES/deep_shares" 600000
    local target=$! began used
    start_tool profile -f -U -F 9999 --max-cpu 10 --interval 500ms -o /dev/null --metrics own.prom -p $target
    wait_until metric_is sampling_rate_hertz '< 9999'
    began=${EPOCHREALTIME/./} used=$(cpu_time_of "$TOOL_PID")
    wait_until has_run_for "$began" 3
    used=$(($(cpu_time_of "$TOOL_PID") - used))
    # In thousandths of a CPU. The limit is on a mean over ten seconds, and this is over three, in which a
    # change of load makes a burst. The full rate takes a whole CPU, or what it can get of one.
    expect_between 1 200 $((used / (${EPOCHREALTIME/./} - began)))
    kill -STOP $target
    wait_until metric_is sampling_rate_hertz '== 9999'
    finish_tool INT
}

# Python that makes up 100 functions for each millisecond of work, until it is stopped.
INVENTOR='
import itertools, time
def call(rest):
    if rest:
        return rest[0](rest[1:])
    until = time.thread_time() + 0.001
    while time.thread_time() < until:
        pass
names = (f"f{number}" for number in itertools.count())
while True:
    call([type(call)(call.__code__.replace(co_name=name, co_qualname=name), globals()) for name in itertools.islice(names, 100)])'

has_more_names_than() {
    (($(tr ';' '\n' <report | grep '^f[0-9]' | sort -u | wc -l) > $1)) || grep -q 'too many names' report || ! sleep 0.5
}

# bats test_tags=native
@test "profile with intervals names more of Python's functions than it can keep at once" {
    start_tool profile -f -U -F 999 --interval 200ms -- /usr/bin/python3 -c "$INVENTOR"
    PATIENCE=$((3 * PATIENCE)) wait_until has_more_names_than 260000
    end_command
    expect_equal 0 "$(grep -c 'too many names' report)"
}

# Python that holds a block, goes through 300,000 functions whose blocks it frees, and then holds some more.
HOARDER='
import itertools, os, time
def take():
    return bytearray(77776)
def call(rest):
    return rest[0](rest[1:]) if rest else take()
def rename(function, name):
    return type(function)(function.__code__.replace(co_name=name, co_qualname=name), globals())
print("ready", flush=True)
while not os.path.exists("go"):
    time.sleep(0.05)
held = [rename(take, "early")()]
for first in range(0, 300000, 100):
    call([rename(call, f"f{number}") for number in range(first, first + 100)])
for number in itertools.count():
    held.append(rename(take, f"late{number}")())
    time.sleep(0.2)'

# bats test_tags=native
@test "memleak forgets the names in freed stacks, and keeps those of what is held" {
    start /usr/bin/python3 -c "$HOARDER" >target.out
    local target=$!
    wait_until grep -qx ready target.out
    start_tool memleak -f --interval 200ms -z 77777 -Z 77777 -o 0 -p $target
    touch go
    PATIENCE=$((3 * PATIENCE)) wait_until grep -q ';late[0-9]' report
    finish_tool INT
    sed -n '/;late[0-9]/,$p' report >since
    expect_line since ';<module> [^;]*;early [^;]*;.* 77777$'
}

# The unit is started as the package has it, by a systemd that is the first process of namespaces of its own.
boot_with_unit() {
    local packaging=$BATS_TEST_DIRNAME/../../tools/packaging
    mkdir units generators units/wholestack.service.d
    sed "s|/usr/bin/|/run/bin/|; s|/etc/default/wholestack|$PWD/settings|" "$packaging/wholestack.service" >units/wholestack.service
    cp "$packaging/wholestack.default" settings
    printf '[Unit]\nDefaultDependencies=no\n[Service]\nStandardError=append:%s/log\n' "$PWD" >units/wholestack.service.d/test.conf
    printf '[Unit]\nDefaultDependencies=no\n[Service]\nUser=daemon\nPrivateTmp=yes\nExecStart=/run/private/member 600000\n' >units/shop.service
    cat >boot <<'END'
mount -t tmpfs tmpfs /sys/fs/cgroup
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs /var/lib
mkdir own
mount -t tmpfs -o mode=755 tmpfs own
install -D -t own/bin "$BIN/profile"
install -d -o daemon -m 700 own/private
install -o daemon -m 700 "$FIXTURES/chain" own/private/member
mount --no-mtab --move own /run
mount -t tmpfs tmpfs /var/tmp
mount --make-rshared /
export container=test SYSTEMD_UNIT_PATH=$PWD/units
export SYSTEMD_GENERATOR_PATH=$PWD/generators SYSTEMD_ENVIRONMENT_GENERATOR_PATH=$PWD/generators
exec /lib/systemd/systemd --unit=shop.service --log-target=null
END
    make_cgroup
    start "${IN_CGROUP[@]}" "$CGROUP" unshare --mount --cgroup --pid --fork --kill-child --mount-proc sh -e boot
    wait_until pgrep --exact --parent $! systemd >systemd.pid
    INSIDE=(nsenter --target "$(<systemd.pid)" --mount --pid --cgroup)
    ROOT=/proc/$(<systemd.pid)/root
    wait_until "${INSIDE[@]}" systemctl --quiet is-active shop 2>/dev/null
}

has_sampled() {
    (($(metric reported_total '' "$ROOT/run/wholestack/profile.prom") > 100))
}

# bats test_tags=guest,x86
@test "the package's service, with its own settings, records whole and named stacks of another user's deleted program" {
    boot_with_unit
    wait_until pgrep --exact member
    rm "$ROOT/run/private/member"
    "${INSIDE[@]}" systemctl start wholestack
    wait_until grep -qs 'ready: ' log
    local pid
    pid=$(pgrep --exact --parent "$(<systemd.pid)" profile)
    expect_no_line "/proc/$pid/status" '^Uid:\s0\s'
    expect_equal cap_dac_read_search,cap_sys_ptrace,cap_sys_admin \
        "$(setpriv --list-caps | perl -ne 'BEGIN { $held = hex shift } chomp; print "cap_$_\n" if $held >> $. - 1 & 1' \
            "$(awk '/^CapEff/ { print $2 }' "/proc/$pid/status")" | paste -sd ,)"
    wait_until has_sampled
    "${INSIDE[@]}" systemctl stop wholestack
    expect_equal success "$("${INSIDE[@]}" systemctl show --property Result --value wholestack)"
    stackview -f --where comm=member "$ROOT"/var/lib/private/wholestack/cpu-*.pb.gz >report
    expect_stack "$MAIN;$CHAIN"
    expect_whole_stacks
    expect_no_line log 'for lack of'
}
