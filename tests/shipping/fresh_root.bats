#!/usr/bin/env bats
# A newcomer's first steps, with a clone of what is committed, on a Debian that has only make and sudo.

load fresh

@test "the README's two commands pass, and the installed tools work without the clone" {
    new_root
    clone_into_root
    # shellcheck disable=SC2016
    mapfile -t commands < <(sed -n '/^```sh/,/^```/ { /^```$/q; /^```/!p }' root/root/wholestack/README.md)
    expect_equal 2 "${#commands[@]}"

    in_root "cd wholestack; ${commands[0]}"
    expect_line root/root/wholestack/build/demo.svg '<title>__libc_start_main '
    expect_line root/root/wholestack/build/demo.html '<canvas'

    # The whole output is kept, since a failure in it is the reason for this test.
    status=0
    in_root "cd wholestack; ${commands[1]}" >"$BUILD/roots/test.log" 2>&1 || status=$?
    ((status == 0)) || fail "$(grep -E '^not ok|\*\*\*' "$BUILD/roots/test.log")" "see $BUILD/roots/test.log"
    expect_line "$BUILD/roots/test.log" '^[0-9]+ passed, 0 failed'

    in_root 'make -C wholestack install; rm -r wholestack'
    expect_main_job /usr/local/bin/profile
    expect_every_tool_in_root
}
