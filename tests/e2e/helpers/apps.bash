# The fixture `app`, which fixtures/symbols.mk links in many ways. Each KIND comes as KIND.full, KIND.stripped,
# KIND.debug (by objcopy) and KIND.eu-debug (by eu-strip).

export APPS=$FIXTURES/apps
export APP_CHAIN='main;outer;middle;inner;burn'
export OTHER_CHAIN='main;other_outer;other_middle;other_inner;burn'

export LAYOUTS='pie no-pie static packed segments gold lld lld-no-pie lld-segments'
export ID_SIZES='id-8 id-12 id-16 id-zeros'

# "${RUN_EACH[@]}" PROGRAM...: runs those of the current folder in turn.
# shellcheck disable=SC2016,SC2034
RUN_EACH=(sh -c 'for program; do "./$program" || exit; done' sh)

# stripped KIND...: puts stripped programs of those names in the current folder.
stripped() {
    local kind
    for kind; do
        cp "$APPS/$kind.stripped" "$kind"
    done
}

# files_of ENDING KIND...: prints a list for --symbols.
files_of() {
    local kind
    for kind in "${@:2}"; do
        printf '%s,' "$APPS/$kind.$1"
    done
}

# build_id KIND
build_id() {
    readelf --notes "$APPS/$1.full" | sed -n 's/.*Build ID: //p'
}

# expect_mostly NAME PATTERN: at least half of the samples of the program NAME match. The rest are its start
# and its end, and stacks for which the kernel could not look up build ids.
expect_mostly() {
    local all matching
    expect_stack "^$1" "$2" || return
    all=$(samples "^$1")
    matching=$(samples "^$1" "$2")
    ((2 * matching >= all)) || fail "only $matching of $all samples of $1 match: $2"
}

# expect_named NAME...: those programs have the frames that `app` is made of.
expect_named() {
    local name
    for name; do
        expect_mostly "$name" "$APP_CHAIN" || return
    done
}

# expect_nameless NAME...: they were sampled, and have none of the names of `app` or of its twins.
expect_nameless() {
    local name
    for name; do
        expect_stack "^$name" "$NAMELESS;$NAMELESS" || return
        expect_no_stack "^$name" '(other_)?(outer|middle|inner)|burn' || return
    done
}

expect_no_warning() {
    expect_no_line log warning
}
