# Runs one example, in a directory that has what it names. The process 185 is fixtures/examples/app.c, and the
# thread 191 is its worker. An example passes if each command succeeds, each tracing tool reports an event and
# warns of nothing, and there is a result on stdout or in a new file.

# shellcheck source=../e2e/helpers/common.bash
source "${BASH_SOURCE[0]%/*}/../e2e/helpers/common.bash"
# shellcheck source=../e2e/helpers/store.bash
source "$HELPERS/store.bash"
# shellcheck source=../e2e/helpers/gunicorn.bash
source "$HELPERS/gunicorn.bash"

EXAMPLES=${BASH_SOURCE[0]%/*}
APP=$FIXTURES/examples/app
PATIENCE=$((3 * PATIENCE))

# The manual's blocks that are files, by name.
declare -gA FILES

mentions() {
    [[ $TEXT =~ $1 ]]
}

# bind_to PLACEHOLDER VALUE
bind_to() {
    TEXT=${TEXT//"$1"/"$2"}
}

# The ids go into the text as variables, since one might begin like another's placeholder.
# shellcheck disable=SC2016
start_app() {
    mkfifo ../requests ../replies
    start TIME_SCALE=1 ./app ../requests ../replies
    export APP_PID=$! WORKER_TID
    read -rt "$PATIENCE" <>../replies
    WORKER_TID=$(grep -lx worker /proc/"$APP_PID"/task/*/comm | cut -d / -f 5)
    ! mentions ' 240;' || start_recorder
    bind_to ' 185' ' $APP_PID'
    bind_to ' 191' ' $WORKER_TID'
    bind_to ' 240;' ' $RECORDER_PID;'
}

# The process 240 is a flight recorder.
start_recorder() {
    start profile --last 60s -o asked.json -p "$APP_PID" 2>../recorder
    export RECORDER_PID=$!
    wait_until grep -q ready ../recorder
}

# record FILE OPTION...: of a stripped app, which is gone afterwards.
record() {
    mkdir -p gone "$(dirname "$1")"
    strip -o gone/app app
    TIME_SCALE=1 profile -q -F 499 -o "$@" -- gone/app
    rm -r gone
}

provide_recordings() {
    local file
    if mentions '< cpu\.raw' && ! mentions '> cpu\.raw'; then
        record cpu.raw --raw -f
        symupload -q --to store build
    fi
    for file in host1.pb.gz host2.pb.gz raw.pb.gz; do
        ! mentions " $file" || record $file --raw
    done
    ! mentions 'host-\*' || { record host-1/cpu.pb.gz && record host-3/cpu.pb.gz; }
    for file in cpu.json old.json new.json; do
        ! mentions " $file" || mentions "-o $file" || record $file --timeline --symbols build
    done
    ! mentions ' heap\.pb\.gz' || "$FIXTURES/go/profiles-itself"
}

# The server is set up as symupload(1) says.
provide_server() {
    local location=${FILES[location.conf]}
    location=${location/root \/srv/root .}
    location=${location/deny all/allow 127.0.0.1; deny all}
    location=${location#*\{}
    mkdir ../server
    cd ../server || return
    start_nginx http "$(sed -E '/dav_methods|create_full_put_path/d' <<<"${location%\}*}")"$'\n'
    cd - >/dev/null || return
    ! mentions DEBUGINFOD_URLS || symupload -q --to "$URL" build
    echo secret >token
    bind_to https://symbols.example/store "$URL"
    export DEBUGINFOD_CACHE_PATH=$PWD/../cache
}

provide_disk() {
    modprobe loop
    truncate --size 1M ../disk
    DISK=$(losetup --find --show ../disk)
    export DISK
}

provide_programs() {
    mkdir build profiles
    cp "$APP" .
    cp "$APP" build
    bind_to redis-server:processCommand ./app:serve
    ! mentions app.debug || objcopy --only-keep-debug app app.debug
    ! mentions libc.so.6 || cp "$(ldd app | awk '/libc\.so/ { print $3 }')" .
    ! mentions big.tar || seq 400000 >big.tar
    ! mentions server.c || echo "${FILES[server.c]}" >server.c
    ! mentions 0x1189 || bind_to 0x1189 "0x$(nm app | awk '$3 == "serve" { print $1 }')"
    ! mentions app.jar || jar --create --file app.jar --main-class Orders -C "$FIXTURES" Orders.class
    if mentions server.js; then
        cat "$HELPERS/../../fixtures/languages/orders.js" - >server.js <<<"require('fs').writeFileSync('../pid', '' + process.pid);"
    fi
}

# The tracing tools that an example calls are `stand-in`.
setup_file() {
    local program
    for program in "$EXAMPLES"/../../bpf/*.bpf.c; do
        ln -s "$EXAMPLES/stand-in" "$BATS_FILE_TMPDIR/$(basename "$program" .bpf.c)"
    done
}

# What the example's shell reads first. Its one sleep is for a Java program's warm-up.
# shellcheck disable=SC2016
PRELUDE='
    sleep() { until grep -qx ready ../report; do command sleep 0.1; done; }
    trap "if [[ \$! ]]; then echo \$! >../pid; kill \$!; wait; fi" EXIT
'

run_example() {
    TEXT=$1
    mkdir scene
    cd scene || return
    provide_programs
    provide_recordings
    ! mentions symbols.example || provide_server
    ! mentions 'submit_bio|t:block:' || provide_disk
    ! mentions gunicorn || { start_gunicorn gunicorn && export -f ask_gunicorn; }
    start_app

    find . -type f | sort >../before
    start PATH="$BATS_FILE_TMPDIR:$PATH:/usr/share/perl5/Devel/NYTProf" timeout --signal KILL "$PATIENCE" \
        bash -eo pipefail -c "$PRELUDE$TEXT" >../report 2>../log </dev/null
    cd .. || return
    local status=0
    wait $! || status=$?
    [[ ! -s pid ]] || rm -f "/tmp/perf-$(<pid).map"
    expect_equal 0 "$status"
    expect_no_line log 'warning|gave up'
    [[ ! -e recorder ]] || wait_until grep -q 'for SIGUSR1' recorder

    (cd scene && find . -type f | sort | comm -13 ../before - | xargs --no-run-if-empty zcat --force) | cat report - >results
    [[ -s results ]] || fail "the example gave no result"
    expect_no_line report '^null$'
    ! mentions gunicorn || expect_line <(grep -m 1 % report) add_up_prices
    ! mentions '(^|[$ '$'\n''])symbolize ' || grep -aq serve results || fail "app's frames were not named"
}
