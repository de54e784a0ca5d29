# For the tests that push to receiver.py, which describes its files.

# shellcheck source=../e2e/helpers/common.bash
source "${BASH_SOURCE[0]%/*}/../e2e/helpers/common.bash"
# shellcheck source=../e2e/helpers/store.bash
source "$HELPERS/store.bash"

unset "${!OTEL_@}" WHOLESTACK_PUSH_TOKEN WHOLESTACK_PUSH_HEADER

# start_receiver [OPTION...]: sets $URL and $RECEIVER_PID.
start_receiver() {
    touch requests stacks
    : >receiver.out
    start "$BUILD/otlp-bindings/bin/python3" -B "$HELPERS/../../push/receiver.py" "$@" >receiver.out 2>receiver.log
    # shellcheck disable=SC2034
    RECEIVER_PID=$!
    wait_until grep -qx ready receiver.out
    URL=http${1:+s}://127.0.0.1:$(<port)
}

# answer LINE...
answer() {
    printf '%s\n' "$@" >answers.new
    mv answers.new answers
}

# has_answered COUNT ANSWER
has_answered() {
    (($(grep -c "\"answer\": \"$2\"" requests) >= $1))
}

# ask FILTER: applies it to the array of all requests.
ask() {
    jq -rs "$1" requests
}

# total FILE: of its folded lines.
total() {
    awk '{ sum += $NF } END { printf "%.0f\n", sum }' "$1"
}

# closing WORDS: prints the number after them in the closing line, or 0.
closing() {
    tail -n 1 log | WORDS=$1 perl -ne 'print /; (?=pushed).*?$ENV{WORDS} (\d+)/ ? $1 : 0'
}
