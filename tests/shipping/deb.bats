#!/usr/bin/env bats
# What `make deb` builds.

load fresh

APT='DEBIAN_FRONTEND=noninteractive apt-get -qq --no-install-recommends'

@test "the package brings its libraries, runs every tool, shares no name with bcc's, and goes without a trace" {
    new_root
    cp "$BUILD/wholestack_$(sed -n 's/^VERSION := //p' "$REPO/Makefile")_$(dpkg --print-architecture).deb" root/tmp/it.deb
    printf '#!/bin/sh\nexit 101\n' | install /dev/stdin root/usr/sbin/policy-rc.d

    in_root "apt-get -qq update; $APT install /tmp/it.deb"
    expect_main_job ws-profile
    expect_every_tool_in_root ws-
    expect_equal '' "$(in_root 'dpkg --verify wholestack')"
    # shellcheck disable=SC2016
    in_root 'for tool in /usr/bin/ws-*; do $tool --version; done' >versions
    expect_equal "$(find "$REPO/tools" -name '*.c' | wc -l)" "$(grep -c ' (wholestack) ' versions)"

    in_root "$APT install bpfcc-tools libbpf-tools man-db bash-completion"
    expect_main_job ws-profile
    in_root 'man ws-trace' >page
    expect_line page 'ws-trace .* print each hit'
    in_root 'set +eu; source /usr/share/bash-completion/bash_completion; _completion_loader ws-trace; complete -p ws-trace' >loaded
    expect_line loaded _wholestack

    # dpkg refuses only equal paths, and /usr/sbin/NAME would hide /usr/bin/NAME all the same.
    in_root 'dpkg --listfiles wholestack' | grep -E '/(s?bin|man[1-8]|completions)/' >ours
    in_root 'dpkg --listfiles bpfcc-tools libbpf-tools' | grep -E '/(s?bin|man[1-8]|completions)/' >theirs
    expect_line theirs /offcputime$
    expect_equal '' "$(comm -12 <(xargs basename -a <ours | sort) <(xargs basename -a <theirs | sort))"

    in_root "$APT purge wholestack"
    expect_equal '' "$(find root/usr root/etc -name '*wholestack*' -o -name 'ws-*')"
}
