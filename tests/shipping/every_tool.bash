# One job for every tool, however it was shipped.

# build_work DIRECTORY: the jobs expect it on their PATH.
build_work() {
    gcc -static -O0 -o "$1/work" "$BATS_TEST_DIRNAME/work.c"
}

# every_tool_script [PREFIX]: prints a script for `sh -e`. Each line that it prints starts with a tool's name.
every_tool_script() {
    echo "prefix=${1-}"
    cat <<'END'
run() {
    tool=$1
    shift
    "$prefix$tool" "$@" >printed 2>&1 && status=0 || status=$?
    echo "status $status" >>printed
    sed "s/^/$tool: /" printed
}
cp "$(which work)" app
run profile -f -F 199 -- ./app
run stackbuildid -f -F 199 -s ./app -- ./app
run offcputime -f -- ./app
run offwaketime -f -- ./app
run walltime -f -- ./app
run runqslower -U 0 -- ./app
run funclatency ./app:doze -- ./app
run funcslower -U ./app:doze -- ./app
run memleak -O ./app -- ./app
run trace 'sys_clock_nanosleep "%d", rqtp->tv_nsec' 't:sched:sched_process_exit "last words"' -- ./app
run stackcount -f --raw -o app.raw ./app:doze -- ./app
run symupload --to store app
rm app
run symbolize -s store -o app.folded app.raw
run stackview --format folded app.folded
END
}

# expect_every_tool FILE: it has what that script should print.
expect_every_tool() {
    local main='app;_start;__libc_start_main;__libc_start_call_main;main' source
    for source in "$BATS_TEST_DIRNAME"/../../tools/*.c; do
        expect_line "$1" "^$(basename "$source" .c): status 0$"
    done
    expect_line "$1" '^profile: .*[0-9]+ samples, (100|9[0-9])\.[0-9]% whole stacks'
    expect_line "$1" "^profile: $main;spin [0-9]+$"
    expect_line "$1" '^stackbuildid: app;.*;main;spin [0-9]+$'
    expect_line "$1" "^offcputime: $main;doze;usleep;.*;do_nanosleep"
    expect_line "$1" "^offwaketime: $main;doze;usleep;.*;do_nanosleep;.*;--;.*timer"
    expect_line "$1" "^walltime: $main;spin"
    expect_line "$1" "^walltime: $main;doze;usleep"
    expect_line "$1" '^runqslower: +doze'
    expect_line "$1" '^funclatency: .*count: 3$'
    expect_line "$1" '^funcslower: app +[0-9]+ +[0-9]{3,}\.[0-9]+ .*doze'
    expect_line "$1" '^memleak: \s+12345 bytes in 1 allocations'
    expect_line "$1" '^trace: .* app +.*sys_clock_nanosleep +100000000$'
    expect_line "$1" '^trace: .* app +sched_process_exit +last words$'
    expect_line "$1" "^stackview: $main;doze 3$"
}
