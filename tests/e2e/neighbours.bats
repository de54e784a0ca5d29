#!/usr/bin/env bats
# Other tracers, beside ours. `make test-neighbours` runs these on a kernel that lets one listener's request for
# build ids leak into the mapping records of the next, which then takes a device number for a build id's size.
# bats file_tags=guest,x86

load helpers/common
load helpers/profile

# The first block driver to be loaded gets major number 254, as a virtual machine's disk usually has.
make_disk() {
    modprobe zram
    echo 1 >/sys/block/zram0/reset
    echo 16M >/sys/block/zram0/disksize
    mkdir disk
    cp "$FIXTURES/chain" disk
    mkfs.ext4 -q -d disk /dev/zram0
    expect_equal 254 "$(stat -c %Hr /dev/zram0)"
}

# record_beside_profile OPTION...: has perf record a program on that disk, while the whole system is profiled.
record_beside_profile() {
    make_disk
    start_sampling
    unshare --mount sh -c 'mount /dev/zram0 disk && exec "$@"' sh \
        perf record -q -e cpu-clock -F 10 --no-bpf-event -o perf.data "$@" disk/chain
    finish_tool INT
    expect_chain_in chain
}

@test "perf record survives beside us, and gets the mapping records that it asked for" {
    record_beside_profile
    perf script -i perf.data --show-mmap-events -F comm >mappings
    expect_line mappings 'PERF_RECORD_MMAP2 .* fe:00 .*/disk/chain$'
}

# Of the listeners on a CPU, the kernel serves the newest first.
@test "stacks are whole and named beside a listener that asks for build ids" {
    record_beside_profile --all-cpus --buildid-mmap --synth no
}
