#!/usr/bin/env bats
# Lockdown cannot be undone, so this file's name makes it the last that a guest runs.
# bats file_tags=guest

load helpers/common

# bats test_tags=kernel
@test "kernel lockdown is named as the cause, and the kernel's age is not" {
    [[ -d /run/guest ]]
    mount -t securityfs none /sys/kernel/security
    echo confidentiality >/sys/kernel/security/lockdown
    run_tool profile -- true
    expect_error 1 'locked down.*lockdown=confidentiality'
    expect_no_line log 'or later'
}
