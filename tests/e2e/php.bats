#!/usr/bin/env bats
# PHP's frames in each tool. $PHP is the interpreter, and tests tagged `versions` depend on which it is.
# bats file_tags=x86

load helpers/common
load helpers/profile
load helpers/offcputime

PHP=${PHP:-/usr/bin/php}
SCENES=${BATS_TEST_DIRNAME%/*}/fixtures/languages/php/scenes.php
ROOT='^[^;]+;[^;]+;__libc_start_main[^;]*' # not every build has names for _start and main
NATIVE='(?![^;]*\.php[]:])[^;]+'
EVALUATOR='execute_ex[^;]*'
GETPID=t:syscalls:sys_enter_getpid
OPTIONS=(-n)

# frames NAME...: prints a pattern for those functions of the script, each the direct caller of the next.
frames() {
    local IFS=';' all=("${@/%/ \\[scenes\\.php\\]}")
    echo "${all[*]}"
}

# frame_at NAME MARK: the same for one function, at the line of the script that has this mark.
frame_at() {
    echo "$1 \\[scenes\\.php:$(grep -n "// line: $2\$" "$SCENES" | cut -d : -f 1)\\]"
}

# use_opcache disable|tracing|function: with that kind of JIT. From 8.5 OPcache is built in.
use_opcache() {
    OPTIONS=(-n -d opcache.enable_cli=1 -d opcache.file_update_protection=0 -d opcache.jit_buffer_size=16M -d "opcache.jit=$1")
    "$PHP" -n -m | grep -q OPcache || OPTIONS+=(-d zend_extension=opcache)
    # shellcheck disable=SC2016
    expect_equal "$([[ $1 == disable ]] || echo 1)" "$("$PHP" "${OPTIONS[@]}" -r 'echo opcache_get_status()["jit"]["on"];')"
}

# watch_scene 'SCENE [SECONDS]' TOOL ARG...: the tool attaches to a waiting interpreter, and runs until that exits.
watch_scene() {
    local scene
    read -ra scene <<<"$1"
    rm -f target.gate
    start_gated target "$PHP" "${OPTIONS[@]}" "$SCENES" "${scene[@]}"
    watch_target $! "${@:2}"
}

sample_scene() {
    watch_scene "$1" profile -f -F "$RATE" "${@:2}"
}

# Of the samples with PHP frames, 95% are in spin(), under the callers and lines that it has printed. The rest are
# on the way there, perhaps in a built-in. The report is that of --no-native. The kernel's time on the way is not
# counted: to unmap a fiber's stack it waits for the other CPUs, which a hypervisor may have stalled.
expect_true_chains() {
    perl -e '
        sub bare { $_[0] =~ s/:\d+\]/]/gr =~ s/(?:;[^;]*[^];])+$//r }
        open my $truth, "<", "target.out" or die;
        my %chains = map { /^chain (.*)/ ? ($1, 1) : () } <$truth>;
        my ($right, $all) = (0, 0);
        while (<STDIN>) {
            my ($stack, $count) = /;(\{main\} .*?)(?:;\[[^;]+\])? (\d+)$/ or next;
            $all += $count if /;spin \[/ || !/;\[kernel\] /;
            if ($stack =~ /(.*);spin \[/) {
                $chains{$1} or die "wrong callers: $_";
                $right += $count;
            } elsif ($stack !~ /truth\.php/) {
                grep { index(bare($_), bare($stack)) == 0 } keys %chains or die "wrong chain: $_";
            }
        }
        print "$right of $all are right\n";
        keys %chains == 9 && $all >= 50 && $right >= 0.95 * $all or die "too few";
    ' <report
    expect_whole_stacks
}

# start_fpm OPTION...: a master and one worker, whose pid is in $WORKER.
start_fpm() {
    printf '%s\n' '[global]' 'error_log = /dev/stderr' '[shop]' "listen = $PWD/fpm.socket" 'pm = static' \
        'pm.max_children = 1' 'clear_env = no' >fpm.conf
    start "/usr/sbin/php-fpm$("$PHP" -r 'echo PHP_MAJOR_VERSION, ".", PHP_MINOR_VERSION;')" "${OPTIONS[@]}" \
        --nodaemonize --allow-to-run-as-root --fpm-config fpm.conf 2>fpm.log
    local master=$!
    wait_until grep -q 'ready to handle' fpm.log
    WORKER=$(pgrep -P $master)
}

# request QUERY
request() {
    env -i REQUEST_METHOD=GET SCRIPT_FILENAME="$SCENES" QUERY_STRING="$1" cgi-fcgi -bind -connect fpm.socket >>target.out
}

# bats test_tags=versions
@test "95% of samples have the chain and the lines that debug_backtrace() gives, and none has another" {
    sample_scene 'chain 0.6' --lines --no-native
    expect_true_chains
    sed -i '/;spin \[/b; /;\[kernel\] /d' report
    expect_share 95 100 "$(frame_at spin loop)|$(frame_at spin body)"
}

# bats test_tags=versions
@test "so they have under either JIT, whose code gets no stale line" {
    local kind
    for kind in tracing function; do
        use_opcache $kind
        sample_scene 'chain 0.6' --lines --no-native
        expect_true_chains
        expect_share 50 100 "$(frames spin)"
        expect_share 0 5 "$(frame_at spin tell)" '!tell_callers [^;]+'
    done
}

# bats test_tags=versions
@test "PHP that calls C that calls PHP reads that way, with the JIT or without, in a command that has exited" {
    local kind
    for kind in disable tracing; do
        use_opcache $kind
        sample -- "$PHP" "${OPTIONS[@]}" "$SCENES" chain 0.6
        expect_every 'Cart::price[^;]*' \
            "$ROOT;...;zend_execute;$(frames '\{main\}' scene_chain Cart::add);usort;$NATIVE;...;zend_call_function;$(frames 'Cart::\{closure[^;]*\}' Cart::price)"
        expect_every "$(frames inner_generator spin)" "zend_generator_resume;$(frames {outer,middle,inner}_generator)"
        expect_every "$(frames in_fiber spin)" "^[^;]+;$(frames '\{main\}' scene_chain);Fiber::\w+;$NATIVE;...;zend_call_function;$(frames in_fiber)"
        expect_stack "array_map;$NATIVE;zend_call_function;call_user_func;$NATIVE;zend_call_function;$(frames spin)"
    done
}

# bats test_tags=versions
@test "stacks are whole and in order while the JIT's code is entered and left all the time" {
    use_opcache tracing
    sample_scene 'calls 0.5'
    expect_whole_stacks
    expect_no_stack "$(frames half)" "!$ROOT;...;$(frames scene_calls);array_map;...;$(frames '\{closure[^;]*\}' half)"
    expect_stack "$(frames scene_calls);array_map;...;zend_call_function;$(frames '\{closure[^;]*\}')"
}

# bats test_tags=versions
@test "PCRE's generated code is crossed under the JIT's, and is not taken for it" {
    use_opcache function
    sample_scene 'regex 0.4'
    expect_share 30 100 "$ROOT;...;$(frames scene_regex);...;php_pcre_match_impl;...;\\[anon\\+[^;]+"
    expect_whole_stacks
}

# bats test_tags=versions
@test "the stand-in for a missing constructor is not taken for the bottom of a fiber" {
    sample_scene 'plain 0.3'
    expect_every "$(frames scene_plain)" "$ROOT;...;zend_execute;$(frames '\{main\}' scene_plain)"
}

# bats test_tags=versions
@test "while fibers are switched, neither native stack gets the other's PHP frames" {
    sample_scene 'switch 0.3'
    expect_stack "$(frames scene_switch);Fiber::resume;...;zend_call_function;$(frames suspend_often)"
    expect_no_stack "$(frames suspend_often)" __libc_start_main
    expect_no_stack "$(frames scene_switch);...;__libc_start_main"
    expect_no_stack "zend_call_function;$(frames '\{main\}')"
}

@test "--no-runtime leaves the interpreter's own frames" {
    sample_scene 'chain 0.1' --no-runtime
    expect_stack "$ROOT;...;$EVALUATOR"
    expect_no_line report 'scenes\.php'
}

@test "more frames than an event holds make a truncated stack, which keeps the innermost" {
    # So few samples fit in the buffer. A loss would take the truncation's place in the closing line.
    sample_scene 'deep 0.25' -U -F 149 --max-depth 10000
    expect_every "$(frames spin)" "$TRUNCATED;...;$(frames descend descend spin)"
    expect_line log 'truncated \(PHP frames\)'
}

@test "a cycle or a wild pointer among the frames makes a truncated stack" {
    OPTIONS+=(-d extension=ffi)
    watch_scene damage stackcount -f $GETPID
    expect_equal 1 "$(samples "$TRUNCATED;...;$(frames scene_damage in_cycle);getmypid")"
    expect_equal 1 "$(samples "$TRUNCATED;...;$(frames scene_damage in_the_wild);getmypid")"
    expect_line log 'truncated \(PHP frames unread\)'
}

# bats test_tags=kernel,versions
@test "offcputime and walltime --once show the line of a thread that never wakes" {
    start "$PHP" -n "$SCENES" wait >target.out
    local target=$! stack
    stack="$ROOT;...;$(frame_at scene_wait sleep);sleep;...;[^;]*nanosleep[^;]*"
    wait_until grep -q nanosleep "/proc/$target/wchan"
    start_tool offcputime -f --lines -p $target
    finish_tool INT
    expect_share 100 100 "$stack"
    run_tool walltime --once -f --lines -p $target
    expect_status 0
    expect_between 1 1000000000 "$(samples "$stack")"
}

# bats test_tags=versions
@test "stackcount keeps apart PHP stacks that have the same native addresses" {
    watch_scene count stackcount -f $GETPID
    expect_equal 200 "$(samples "$(frames scene_count left);getmypid")"
    expect_equal 100 "$(samples "$(frames scene_count right);getmypid")"
}

@test "trace -U prints PHP's frames" {
    watch_scene even trace -U $GETPID
    expect_line report 'scene_even \[scenes\.php\]'
}

@test "a raw recording keeps the frames, and JSON has their runtime" {
    watch_scene 'chain 0.6' profile -F "$RATE" --raw -o raw.pb.gz
    run_tool symbolize -f raw.pb.gz
    expect_stack "$(frames Cart::price spin)"
    run_tool symbolize --format json raw.pb.gz
    expect_line report '"runtime": ?"php"'
}

@test "an FPM worker has the true chains, with OPcache's JIT" {
    use_opcache tracing
    start_fpm
    request chain
    start_sampling --lines --no-native -p "$WORKER"
    request chain+0.6
    finish_tool INT
    expect_true_chains
}

@test "a function in the memory of an earlier request's has its own name" {
    start_fpm
    start_tool stackcount -f -p "$WORKER" 't:syscalls:sys_enter_get[pr][iu][ds]*'
    for _ in {1..20}; do
        request even
        request odds
    done
    finish_tool INT
    expect_equal 20 "$(samples 'even \[[^;]+;getmypid')"
    expect_equal 20 "$(samples 'odds \[[^;]+;getrusage')"
}

@test "--busy leaves out an idle FPM worker, and keeps a request's wait" {
    start_fpm
    wait_until grep -q wait_for_more_packets "/proc/$WORKER/wchan"
    run_tool walltime --once -f -p "$WORKER"
    expect_line report ';unix_accept;'
    run_tool walltime --once -f --busy -p "$WORKER"
    expect_status 0
    expect_empty report
    start_tool walltime -f --lines --busy -p "$WORKER"
    request nap
    finish_tool INT
    expect_stack "$(frame_at scene_nap nap);usleep;...;do_nanosleep"
}

# Rewrites the header of each built-in extension: a size, a version, and whether it is for debugging or threads.
# bats test_tags=versions
@test "another version, a debug build and a thread-safe one have native stacks and one warning" {
    local change libraries=${PHP%/*}/../lib
    for change in 'an unknown version:20991231,0,0' 'a debug build:0,1,0' 'a thread-safe build:0,0,1'; do
        perl -0777 -pe 'BEGIN { ($api, @flags) = split /,/, shift }
            s/(\xa8\0\0\0)(..[\x34\x35]\x01)\0\0/$1 . ($api ? pack "V", $api : $2) . pack "CC", @flags/gse' \
            "${change#*:}" "$PHP" >php
        chmod +x php
        LD_LIBRARY_PATH=$libraries PHP=$PWD/php sample_scene 'chain 0.1'
        expect_equal 1 "$(grep -c "php is ${change%:*} of PHP, so its stacks are native only" log)"
        expect_stack "$ROOT;...;$EVALUATOR"
        expect_no_line report 'scenes\.php'
    done
}
