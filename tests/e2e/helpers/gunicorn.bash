# Debian's gunicorn on loopback, with two workers that serve fixtures/languages/checkout.py.

# start_gunicorn PROGRAM: returns once the workers have their titles. The port is in $GUNICORN_PORT.
start_gunicorn() {
    local log=$BATS_TEST_TMPDIR/gunicorn.log
    start PYTHONDONTWRITEBYTECODE=1 "$1" --workers 2 --timeout 0 --bind 127.0.0.1:0 \
        --pythonpath "$HELPERS/../../fixtures/languages" checkout 2>"$log"
    wait_until has_two_workers $!
    GUNICORN_PORT=$(sed -En 's/.*Listening at: .*:([0-9]+) .*/\1/p' "$log")
    export GUNICORN_PORT
    ask_gunicorn 0
}

has_two_workers() {
    (($(pgrep --count --parent "$1" 'gunicorn: worke') == 2))
}

# ask_gunicorn SECONDS: returns once a worker has spent that much time on a CPU.
ask_gunicorn() {
    { printf 'GET /?%s HTTP/1.0\r\n\r\n' "$1" >&0 && grep -c '200 OK' >/dev/null; } <>"/dev/tcp/127.0.0.1/$GUNICORN_PORT"
}
