#!/usr/bin/env bats
# --push, to a receiver on loopback. What arrived is what the receiver has counted.
# shellcheck disable=SC2016,SC2030,SC2031 # the $ is jq's or sh's, and a test's variables are meant for it alone

load receiver

TOKEN=hunter2-0123456789
ENDLESS=("$FIXTURES/chain" 600000)

# expect_same_stacks SCALE: the receiver has the folded report's stacks, with values SCALE times as large.
# If those are scaled, each line of the report has been rounded.
expect_same_stacks() {
    perl -e '
        my ($scale, %difference, %slack) = shift;
        while (<>) {
            my ($stack, $value) = /(.*) (\d+)$/;
            if ($ARGV eq "report") {
                $stack =~ s/^[^;]*;?//;
                $slack{$stack} += int($scale / 2);
                $value *= -$scale;
            }
            $difference{$stack} += $value;
        }
        print "$_: $difference{$_}\n" for grep { abs $difference{$_} > $slack{$_} } keys %difference' \
        "$1" report stacks >differences
    [[ ! -s differences ]] || fail "$(<differences)"
    expect_equal $((($(total stacks) + $1 / 2) / $1)) "$(closing pushed)"
    expect_no_line log 'dropped|push to'
}

# push_once OPTION...: one report, with something in it.
push_once() {
    run_tool profile -F "$RATE" --interval 1h "$@" -- "$FIXTURES/chain" 50
}

# metric NAME: prints the sum of its series.
metric() {
    awk -v name="^wholestack_$1" '$0 ~ name { sum += $NF } END { printf "%.0f\n", sum }' metrics.prom
}

# has_reached NAME VALUE
has_reached() {
    (($(metric "$1") >= $2))
}

has_drained() {
    ! has_reached push_queued_bytes 1
}

memory_in_kib() {
    awk '$1 == "RssAnon:" { print $2 }' "/proc/$TOOL_PID/status"
}

@test "profile pushes each interval, with the stacks and totals of its folded report" {
    start_receiver
    start_tool profile -f -F "$RATE" --interval 100ms --push "$URL" -- "${ENDLESS[@]}"
    wait_until has_answered 3 200
    end_command
    expect_line stacks 'main;outer;middle;inner;burn'
    expect_same_stacks 1
    expect_equal '/v1development/profiles application/x-protobuf gzip' \
        "$(ask 'map("\(.path) \(.headers["content-type"]) \(.headers["content-encoding"])") | unique[]')"
}

@test "offcputime and walltime push the stacks and totals of their folded reports" {
    start_receiver
    for tool in offcputime walltime; do
        : >stacks
        succeed "$tool" -f --interval 100ms --push "$URL" -- sleep 0.3
        expect_line stacks 'nanosleep.* [0-9]{8,}$'
        expect_same_stacks 1000
    done
}

@test "memleak pushes the stacks and totals of its folded report" {
    start_receiver
    succeed memleak -f --push "$URL" -- "$FIXTURES/leaks" kinds
    expect_line stacks ';keeps_large[; ].*50000000$'
    expect_same_stacks 1
}

@test "without -o or a format only the command writes to stdout, and a format costs the push no label" {
    start_receiver
    succeed offcputime --push "$URL" -- sh -c 'sleep 0.05; echo mine'
    expect_equal mine "$(<report)"
    push_once --push "$URL" -f
    expect_no_line <(cut -d ';' -f 1 report) =
    expect_equal "$(wc -l <report)" "$(sed 's/ [0-9]*$//' report | sort -u | wc -l)"
    expect_equal true "$(ask 'map(.keys | any(. == "cgroup")) == [true, true]')"
}

@test "with the receiver stalled, killed, and answering 429 and 503, sent + dropped = recorded, in level memory" {
    local before reports target PATIENCE=$((3 * PATIENCE)) # for the backoff
    # Each request takes 100 kB, so that a queue without a bound would show.
    OTEL_RESOURCE_ATTRIBUTES=ballast=$(printf '%0100000d' 0)
    export OTEL_RESOURCE_ATTRIBUTES OTEL_EXPORTER_OTLP_COMPRESSION=none OTEL_EXPORTER_OTLP_TIMEOUT=0
    start_receiver
    start_tool profile -f -U -F "$RATE" --interval 10ms --metrics metrics.prom --push "$URL" -- "${ENDLESS[@]}"
    wait_until has_answered 2 200

    answer stall
    wait_until has_answered 1 stall
    wait_until has_reached 'push_dropped_total.*queue full' 1
    expect_between 6000000 7500000 "$(metric push_queued_bytes)"
    before=$(memory_in_kib) reports=$(grep -c ';burn [0-9]' report)
    wait_until has_matches $((reports + 100)) ';burn [0-9]'
    expect_between 0 $((before + 3000)) "$(memory_in_kib)"

    kill -KILL "$RECEIVER_PID"
    wait_until has_reached push_failed_requests_total 1
    answer '429 1' 503 200
    start_receiver
    wait_until has_answered 1 429
    wait_until has_answered 1 503
    # A slow receiver would never catch up with a hundred reports a second.
    target=$(pgrep --parent "$TOOL_PID")
    kill -STOP "$target"
    wait_until has_drained
    expect_between 0 $((before + 3000)) "$(memory_in_kib)"
    kill -KILL "$target"
    wait_for_tool
    expect_status 137

    expect_equal "$(total stacks)" "$(closing pushed)"
    expect_equal "$(total report)" $(($(total stacks) + $(closing dropped)))
    expect_equal "$(closing dropped)" "$(closing 'queue full:')"
    expect_equal "$(ask 'map(select(.answer == "stall").value) | add')" "$(closing 'may have kept')"
    expect_equal "$(total stacks) $(closing dropped)" "$(metric push_sent_total) $(metric push_dropped_total)"
    expect_equal '1 1 1' "$(grep -c 'is held up' log) $(grep -c 'queue is full' log) $(grep -c 'works again' log)"
}

@test "the same request comes again, no sooner than Retry-After says in seconds or as a date" {
    start_receiver
    answer '429 2' 200 '503 2 date' 200
    start_tool profile -f -F "$RATE" --interval 200ms --push "$URL" -- "${ENDLESS[@]}"
    wait_until has_answered 1 200
    wait_until has_answered 2 200
    end_command
    # A first backoff is a second at most.
    expect_equal 'true true' "$(ask '[.[0:2], .[2:4] | .[0].digest == .[1].digest and .[1].time - .[0].time >= 2] | join(" ")')"
    expect_equal "$(total report)" "$(total stacks)"
    expect_line log "warning: push to $URL is held up: the server answered 429: no thanks$"
}

@test "502, 504 and a timeout are retried; 400, 500 and a login page are not, and are said once" {
    start_receiver
    answer 400 500 page 502 200 504 200 stall 200
    OTEL_EXPORTER_OTLP_TIMEOUT=3000 start_tool profile -f -F "$RATE" --interval 200ms --push "$URL" -- "${ENDLESS[@]}"
    wait_until has_answered 3 200
    end_command
    expect_equal '1 1 1 2 2 2' "$(ask '. as $all | [.[0, 1, 2, 3, 5, 7].digest as $it | $all | map(select(.digest == $it)) | length] | join(" ")')"
    expect_equal "$(ask '.[0:3] | map(.value) | add')" "$(closing refused:)"
    expect_equal "$(total report)" $(($(total stacks) + $(closing dropped)))
    expect_equal 1 "$(grep -c 'drops reports' log)"
}

@test "a partial success is not retried, and the rejected profiles' share is dropped" {
    start_receiver
    answer partial
    succeed profile -f -F "$RATE" --interval 1h --push "$URL" -- sh -c '"$0" 100; exec "$0" 100' "$FIXTURES/chain"
    expect_equal 1 "$(ask length)"
    expect_line log 'warning: .* rejected some profiles: one is enough$'
    expect_between $(($(total report) / 2)) $(($(total report) - 1)) "$(closing 'rejected: about')"
    expect_equal "$(total report)" $(($(closing pushed) + $(closing dropped)))
}

@test "the exit waits neither for a stalled server, nor for a long Retry-After, nor for a dead one" {
    start_receiver
    export OTEL_EXPORTER_OTLP_TIMEOUT=0
    for how in stall '503 3000' dead; do
        answer "$how"
        [[ $how != dead ]] || { kill -KILL "$RECEIVER_PID" && wait_until has_ended "$RECEIVER_PID"; }
        push_once -f -q --push "$URL"
        expect_status 1
        expect_line log "warning: pushed 0 samples, dropped $(total report) \(unsent at exit: $(total report)\)"
    done
    expect_equal 2 "$(ask length)"
}

@test "TLS is checked, and a token and headers arrive and are never shown" {
    make_certificate server
    start_receiver --tls server
    echo "$TOKEN" >token
    export WHOLESTACK_PUSH_HEADER='X-Scope-OrgID: hunter-team'

    push_once --push "$URL" --push-token-file token
    expect_status 1
    expect_line log 'certificate.*--push-cacert'
    expect_empty requests

    push_once -v -o 'report-%S.html' --push "$URL/?key=hunter3" --push-token-file token --push-cacert server.pem
    expect_status 0
    expect_equal "/v1development/profiles?key=hunter3 Bearer $TOKEN hunter-team" \
        "$(ask '.[] | "\(.path) \(.headers.authorization) \(.headers["x-scope-orgid"])"')"
    grep -o 'H4sI[^<]*' report-*.html | base64 -d | zcat >report
    expect_line report 'push-token-file'
    expect_no_line <(cat log report) hunter

    answer 401 # which repeats the token
    WHOLESTACK_PUSH_TOKEN=$TOKEN push_once --push "$URL" --push-cacert server.pem
    expect_line log 'answered 401; give a token'
    expect_no_line log hunter
}

@test "OpenTelemetry's variables say where and how, but start no push" {
    make_certificate server
    make_certificate client
    start_receiver --tls server --clients client.pem
    export OTEL_EXPORTER_OTLP_ENDPOINT=$URL/base/ OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf \
        OTEL_EXPORTER_OTLP_CERTIFICATE=server.pem OTEL_EXPORTER_OTLP_HEADERS=' a = b%20c%2Cd=,Authorization=Basic%20x,'

    push_once --push env
    expect_status 1
    export OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE=client.pem OTEL_EXPORTER_OTLP_CLIENT_KEY=client.key
    push_once
    expect_empty requests

    push_once --push env
    OTEL_EXPORTER_OTLP_PROFILES_ENDPOINT=$URL/own/ OTEL_EXPORTER_OTLP_PROFILES_HEADERS=a=e \
        OTEL_EXPORTER_OTLP_PROFILES_COMPRESSION=none push_once --push env
    OTEL_EXPORTER_OTLP_PROTOCOL=grpc WHOLESTACK_PUSH_TOKEN=t push_once --push "$URL/v1development/profiles"
    expect_line log 'warning: OTEL_EXPORTER_OTLP_PROTOCOL is ignored: gRPC is not spoken'
    diff - <(ask '.[] | [.path, .headers["a", "authorization", "content-encoding"]] | join("|")') <<END
/base/v1development/profiles|b c,d=|Basic x|gzip
/own/|e||
/v1development/profiles|b c,d=|Bearer t|gzip
END
}
