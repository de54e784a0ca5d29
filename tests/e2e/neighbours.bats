#!/usr/bin/env bats
# Other tracers, beside ours. `make test-neighbours` runs these on a kernel that lets one listener's request for
# build ids leak into the mapping records of the next, which then takes a device number for a build id's size.

load helpers/common
load helpers/profile

# The first block driver to be loaded gets major number 254, as a virtual machine's disk usually has.
enter_disk() {
    modprobe zram
    echo 1 >/sys/block/zram0/reset
    echo 16M >/sys/block/zram0/disksize
    mkfs.ext4 -q /dev/zram0
    mkdir disk
    mount /dev/zram0 disk
    cp "$FIXTURES/chain" disk
    expect_equal 254 "$(stat -c %Hd disk/chain)"
}

record_beside_profile() {
    enter_disk
    start_sampling
    perf record -q -e cpu-clock --no-buildid --no-bpf-event -o perf.data disk/chain
    finish_tool INT
}

# bats test_tags=guest,x86
@test "perf record survives beside us, and gets the mapping records that it asked for" {
    in_mount_namespace record_beside_profile
    expect_chain_in chain
    perf script -i perf.data --show-mmap-events -F comm >mappings
    expect_line mappings 'PERF_RECORD_MMAP2 .* fe:00 .*/disk/chain$'
}

# Of the listeners on a CPU, the kernel serves the newest first.
profile_beside_record() {
    enter_disk
    start_sampling
    perf record -q -a -e dummy --buildid-mmap --no-bpf-event --synth no -o perf.data disk/chain
    finish_tool INT
}

# bats test_tags=guest,x86
@test "stacks are whole and named beside a listener that asks for build ids" {
    in_mount_namespace profile_beside_record
    expect_chain_in chain
}
