#!/usr/bin/env bats
# offwaketime on real runtimes and servers.
# bats file_tags=native

load helpers/common
load helpers/postgres
load helpers/store

LANGUAGES=$BATS_TEST_DIRNAME/../fixtures/languages

# bats test_tags=x86
@test "the holder of a Java monitor is named" {
    run_tool offwaketime -f -- "${JAVA_HOME:-/usr}/bin/java" -cp "$FIXTURES" Vault
    expect_status 0
    expect_stack 'Vault.main;Vault.withdraw;...;--;try_to_wake_up;...;Vault.audit;...;auditor$'
}

@test "the holder of Python's GIL is named" {
    run_tool offwaketime -f -- /usr/bin/python3 "$LANGUAGES/gil.py"
    expect_status 0
    expect_stack 'answer \[gil.py\];...;--;try_to_wake_up;...;hog \[gil.py\];...;python3$'
}

# backend_that CONDITION: prints the pid of the one that meets it, and fails if there is none.
backend_that() {
    psql -AtX -c "SELECT pid FROM pg_stat_activity WHERE $1" | grep .
}

reserve() {
    local port=${URL##*:}
    { printf 'GET /store/ HTTP/1.0\r\n\r\n' >&0 && grep -c '200 OK' >/dev/null; } <>"/dev/tcp/127.0.0.1/${port%/*}"
}

@test "one command leads from nginx through gunicorn and postgres to the holder of a row lock" {
    local gunicorn nginx holder waiter request
    start_postgres
    start PYTHONDONTWRITEBYTECODE=1 gunicorn --timeout 0 --bind 127.0.0.1:0 --pythonpath "$LANGUAGES" stock 2>gunicorn.log
    gunicorn=$!
    wait_until grep -q 'Listening at' gunicorn.log
    start_nginx http "proxy_pass $(grep -Eo 'http://[0-9.:]+' gunicorn.log);"
    nginx=$(<nginx.pid)
    reserve

    mkfifo commands
    start psql -qX -f commands
    exec 7>commands
    echo 'BEGIN; UPDATE stock SET count = 0;' >&7
    wait_until backend_that "state = 'idle in transaction' AND backend_xid IS NOT NULL" >holder
    holder=$(<holder)

    start_tool offwaketime --summary --chain 2 --tree -p "$nginx,$gunicorn,$POSTGRES"
    reserve 3>&- &
    request=$!
    wait_until backend_that "wait_event_type = 'Lock'" >waiter
    waiter=$(<waiter)
    sleep 1.2 # past the time-out at which postgres looks for a deadlock
    echo 'COMMIT;' >&7
    wait $request
    finish_tool INT

    HOLDER=$holder WAITER=$waiter NGINX=$nginx perl -0777 -ne 'exit !/ target +$ENV{NGINX} .*
 +waker .*gunicorn: worke .*
 +waited +reserve_item \[stock.py\] < application \[stock.py\].*
 +waker +$ENV{WAITER} .*\(postgres: shop postgres .*UPDATE waiting\).*
 +waited .*ProcSleep.*
 +waker +$ENV{HOLDER} .*idle in transaction\).*LockReleaseAll/' report
}
