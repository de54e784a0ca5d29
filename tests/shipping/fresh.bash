# For tests in a fresh Debian 12, which is the folder `root`.

load ../e2e/helpers/common
load every_tool

REPO=$(realpath "$BATS_TEST_DIRNAME/../..")

new_root() {
    "$BATS_TEST_DIRNAME/root" new root
}

# in_root SCRIPT: runs it there, in /root.
in_root() {
    "$BATS_TEST_DIRNAME/root" run root bash -euo pipefail -c "cd; $1" 3>&- </dev/null
}

# clone_into_root: /root/wholestack has what is committed, and nothing that is only in the working tree.
clone_into_root() {
    git clone --quiet "file://$REPO" root/root/wholestack
}

# expect_main_job PROFILE: that command gives whole stacks of Debian's gzip, which is stripped.
expect_main_job() {
    in_root "cd /tmp; seq 3000000 >numbers; $1 -f -F 499 -- gzip -f numbers" >report 2>log
    expect_line log '^profile: [0-9]+ samples, (100|9[0-9])\.[0-9]% whole stacks'
    expect_line report '^gzip;\[gzip\+0x[0-9a-f]+\];__libc_start_main;[^;]+(;\[gzip\+0x[0-9a-f]+\]){3}'
}

# expect_every_tool_in_root [PREFIX]
expect_every_tool_in_root() {
    build_work root/usr/local/bin
    every_tool_script "$@" >root/tmp/script
    in_root 'cd /tmp; PATH=/usr/local/bin:/usr/bin sh -e script' >printed
    expect_every_tool printed
}
