# Threads that wait for a CPU, behind a quota or a neighbour.

# Makes $CGROUP in whichever hierarchy has the cpu controller, with such weight that no outsider gets a turn.
make_heavy_cgroup() {
    local mount
    if mount=$(findmnt --types cgroup --options cpu --first-only --noheadings --output TARGET); then
        CGROUP=$(mktemp -d "$mount/wholestack-test.XXXXXX")
        echo 262144 >"$CGROUP/cpu.shares"
    else
        echo +cpu >"$(cgroup_mount)/cgroup.subtree_control"
        make_cgroup
        echo 10000 >"$CGROUP/cpu.weight"
    fi
}

# limit_cpu QUOTA_US PERIOD_US
limit_cpu() {
    if [[ -e $CGROUP/cpu.max ]]; then
        echo "$1 $2" >"$CGROUP/cpu.max"
    else
        echo "$2" >"$CGROUP/cpu.cfs_period_us"
        echo "$1" >"$CGROUP/cpu.cfs_quota_us"
    fi
}

limit_to_a_fifth() {
    limit_cpu 20000 100000
}

throttled_us() {
    awk '$1 == "throttled_usec" { print $2 } $1 == "throttled_time" { printf "%d\n", $2 / 1000 }' "$CGROUP/cpu.stat"
}

# start_contender NAME MILLISECONDS: at its gate, in $CGROUP, and on the first CPU. Its pid is in $!.
start_contender() {
    cp "$FIXTURES/contender" "./$1"
    start_gated "$1" TIME_SCALE=1 taskset --cpu-list "$(allowed_cpus | head -n 1)" "./$1" "$2"
    echo $! >"$CGROUP/cgroup.procs"
}

# queued_us PID: prints how long its threads have waited for a CPU.
queued_us() {
    awk '{ sum += $2 } END { printf "%d\n", sum / 1000 }' /proc/"$1"/task/*/schedstat
}

# queued_since US: the same for the contender `waiter`, from when it was so much until its end.
queued_since() {
    awk -v before="$1" '$1 == "queued" { print $2 - before }' waiter.out
}

# expect_near EXPECTED ACTUAL: within 5%, and the few milliseconds of a process's start and end.
expect_near() {
    local margin=$(($1 / 20 + 10000 * ${TIME_SCALE:-1}))
    expect_between $(($1 - margin)) $(($1 + margin)) "$2"
}
