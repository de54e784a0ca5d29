#!/usr/bin/env bats
# Ruby's frames, from an interpreter that was started with no flags for our sake. $RUBY picks another release.
# bats file_tags=native,x86

load helpers/common
load helpers/profile

RUBY=${RUBY:-/usr/bin/ruby}
CART=$BATS_TEST_DIRNAME/../fixtures/languages/cart.rb
GETPPID=t:syscalls:sys_enter_getppid
NATIVE='(?:(?![^;]*(?: \[|#))[^;]+;)+'

# own FUNCTION...: prints a pattern for those frames of cart.rb.
own() {
    printf '%s \\[cart\\.rb\\]\n' "$@" | paste -sd ';'
}

# frame_at FUNCTION COMMENT: the same for a frame on the line that has the comment.
frame_at() {
    echo "$1 \\[cart\\.rb:$(grep -n "# $2\$" "$CART" | cut -d: -f1)\\]"
}

# start_cart SCENE [OPTION...]: its pid is in $TARGET.
start_cart() {
    start "$RUBY" --disable-gems -W0 "${@:2}" "$CART" "$1" >target.out
    TARGET=$!
    wait_until grep -qx ready target.out
}

# sample_until PATTERN [OPTION...]: samples $TARGET until there is plenty of that, and ends it.
sample_until() {
    local enough=$((RATE > 1000 ? RATE / 5 : 200))
    rm -f all
    for _ in {1..40}; do
        sample -U --tree -p "$TARGET" "${@:2}" 300ms
        cat report >>all
        cp all report
        (($(samples "$1") < enough)) || break
    done
    kill -- "-$TARGET"
    expect_stack "$1"
}

# At least 95% of the samples have a chain that caller_locations gave, or the start of one; and none inside
# serve() has another. Lines count if the report has them, but for the innermost frame's. Classes count from 3.4,
# whose backtraces have them.
expect_true_chains() {
    perl -e '
        open my $truth, "<", "truth" or die;
        my @chains = map { [split /[;\n]/] } <$truth>;
        my $has_classes = grep /#/, map { @$_ } @chains;
        my ($total, $right, $wrong);
        while (<>) {
            s/ (\d+)\n//;
            $total += my $count = $1;
            next if /\[truncated\]/ || !/serve \[/;
            # What the fixture calls on its way, and the collector.
            s/;\(garbage collection\)//;
            s/(wrap \[[^;]*);.*(Regexp#match|Integer#odd\?).*|(fill \[[^;]*);(?!.*#add).*(Class#new|#initialize).*/$1$3/;
            s/(in Shop::Cart#refuse \[[^;]*);.*Kernel#throw.*/$1/;
            my @frames = map { /^(.*) \[cart\.rb(?::(\d+))?\]$/ ? [$1, $2] : /^(.*) \[<internal:|^([A-Z][\w:]*[#.].*|\[ruby\])$/ ? [$1 // $2] : () } split /;/;
            $frames[-1][1] = undef;
            $_->[0] =~ s/[A-Z][\w:]*[#.]// for $has_classes ? () : @frames;
            if (grep { my $chain = $_; !grep { $chain->[$_] !~ /^\Q$frames[$_][0]\E\@@{[$frames[$_][1] || ""]}/ } 0 .. $#frames } @chains) {
                $right += $count;
            } else {
                $wrong += $count;
                print "wrong: $_\n";
            }
        }
        print "$right of $total are right\n";
        exit($wrong || $right < $ENV{SHARE} / 100 * $total)' report
}
export SHARE=95

# copy_ruby COMMAND...: $RUBY becomes one with a copy of its library, on which COMMAND has been run.
copy_ruby() {
    local library
    library=$(ldd "$RUBY" | awk '/libruby/ { print $3 }')
    cp "$library" .
    "$@" "${library##*/}"
    printf '#!/bin/sh\nLD_PRELOAD=./%s exec %s "$@"\n' "${library##*/}" "$RUBY" | install /dev/stdin copied
    RUBY=./copied
}

# bats test_tags=kernel
@test "Ruby's samples have the chains and lines of caller_locations, among the native frames in true order" {
    start_cart shop
    sample_until 'Scale#weigh [^;]+' --lines
    expect_whole_stacks
    expect_true_chains
    expect_no_stack 'Scale#weigh [^;]+$' "!Scale#weigh \\[cart\\.rb:(?:7|8|9|10)\\]"
    sed -Ei 's/(\.rb):[0-9]+\]/\1]/g' report
    expect_every "$(own 'Scale#weigh')" \
        "ruby_run_node;...;$(own '<main>' 'Object#repeat' 'block in <main>' 'Object#serve' 'Shop::Cart\.fill' 'Shop::Cart#add')"
    expect_stack "Array#each_index;$NATIVE$(own 'block \(2 levels\) in Shop::Cart#add' 'Shop::Cart#wrap')"
    expect_stack "Enumerable#map;${NATIVE}Range#each;$NATIVE$(own 'block in Shop::Cart#add' 'Shop::Cart#größe')"
    expect_no_stack 'rb_vm_exec;...;Scale#weigh [^;]+'
}

@test "so have those of a stripped Ruby under YJIT, with the native frames above its code" {
    copy_ruby strip
    start_cart shop --yjit --yjit-call-threshold=1 --yjit-exec-mem-size=8
    sample_until 'Scale#weigh [^;]+' --lines
    expect_whole_stacks
    expect_true_chains
    expect_every 'Scale#weigh [^;]+' '__libc_start_main[^;]*;...;ruby_run_node'
    expect_no_stack '\[anon[^;]*;...;Scale#weigh [^;]+'
}

@test "a Ruby that does little but call and return has no frame from an earlier call" {
    for jit in --disable-yjit --yjit; do
        start_cart calls $jit
        RATE=9999 sample_until 'Object#serve [^;]+'
        expect_whole_stacks
        SHARE=50 expect_true_chains # the rest are in the loop around serve()
    done
}

@test "a thread, a fiber and a forked worker each have their own Ruby frames" {
    for scene in fiber fork thread; do
        start_cart $scene
        sample_until 'Scale#weigh [^;]+' --labels runtime_thread
        expect_whole_stacks
        expect_true_chains
        rm truth
    done
    expect_every 'Scale#weigh [^;]+' '^runtime_thread=käufer with a long name'
}

@test "while fibers are switched, neither native stack gets the other's Ruby frames" {
    start_cart switch
    RATE=4999 sample_until "$(own 'Object#yield_often')"
    expect_stack "ruby_run_node;...;$(own 'Object#resume_often')"
    expect_no_stack "ruby_run_node;...;$(own 'Object#yield_often')"
    expect_no_stack "$(own 'Object#resume_often')" '!ruby_run_node' "!$TRUNCATED"
}

@test "a worker that a Ruby command forks has its frames, though both have exited" {
    start_sampling -U -- "$RUBY" --disable-gems "$CART" errand
    wait_until grep -qx ready log
    wait_until tool_has_caught_up
    touch go
    finish_tool
    expect_every "$(own 'Scale#weigh')" "Kernel#fork;...;$(own 'Object#serve')"
}

@test "a deep Ruby stack is whole" {
    start_cart deep
    sample_until 'Scale#weigh [^;]+'
    expect_every "$(own 'Scale#weigh')" "$(own '<main>');($(own 'Object#descend');){601}$(own 'block in <main>')"
}

@test "Ruby's methods keep their own names while code is freed, reused and moved" {
    start_cart churn
    sample_until 'Gift\d+#peek[^;]+'
    expect_stack 'Gift(\d+)#open\1 \[gift\1\.rb\];Gift\1#peek\1 \[gift\1\.rb\]'
    expect_no_stack '[^;]*peek\d[^;]+' '!(?:Gift(\d+)#)open\1 \[gift\1\.rb\];Gift\1#peek\1 \[gift\1\.rb\]'
}

@test "time in Ruby's collector shows as such, under the method that allocated" {
    start_cart litter
    sample_until "$(own 'Object#repeat')"
    expect_share 90 100 "$(own 'Object#repeat');...;\\(garbage collection\\)"
    start_cart litter
    run_tool walltime --once -f -p "$TARGET"
    expect_line report 'Object#doze'
    expect_no_line report 'Object#doze.*garbage collection'
}

@test "offcputime and walltime show the lines at which Ruby's threads wait, though they never wake" {
    start_cart wait
    start_tool offcputime -f --lines --labels runtime_thread -p "$TARGET"
    finish_tool INT
    mv report waits
    run_tool walltime --once -f --lines --labels runtime_thread -p "$TARGET"
    for file in waits report; do
        for pattern in "dozer;.*$(frame_at 'Object#doze' 'waits forever');Kernel#sleep;" \
            'rambler;.*Object#ramble \[ramble\.rb:302\];Kernel#sleep;' \
            "clerk;.*$(frame_at 'Object#await_order' 'waits for work');Thread::Queue#pop" \
            "cashier;.*$(frame_at 'Object#await_till' 'waits for a lock');Thread::Mutex#lock"; do
            expect_line $file "^runtime_thread=$pattern"
        done
        expect_no_line $file truncated
    done

    run_tool walltime --once --busy -f --labels runtime_thread,wait -p "$TARGET"
    expect_line report 'runtime_thread=cashier'
    expect_line report 'runtime_thread=dozer;wait=sleep'
    expect_line report 'wait=sleep;.*<main> \[cart\.rb\];Kernel#sleep' # the main thread's is in poll()
    expect_no_line report 'runtime_thread=clerk'
}

@test "--busy leaves out Puma's own sleeps and joins, and keeps those of the code that it calls" {
    cat >server.rb <<'END'
def boot_hook; sleep; end
module Puma
  class Single; def run(server); server ? server.join : boot_hook; end; end
  class ThreadPool; class Automaton; def start!; Thread.new { sleep }; end; end; end
end
reaper = Puma::ThreadPool::Automaton.new.start!
threads = [reaper, Thread.new { Puma::Single.new.run(reaper) }, Thread.new { Puma::Single.new.run(nil) }]
Thread.pass until threads.all?(&:stop?)
$stdout.syswrite "ready\n"
sleep
END
    start "$RUBY" --disable-gems server.rb >server.out
    local server=$!
    wait_until grep -q ready server.out
    wait_until all_threads_sleep $server
    run_tool walltime --once -f -p $server
    expect_line report 'Automaton#start!.*Kernel#sleep'
    expect_line report 'Single#run.*Thread#join'
    run_tool walltime --once --busy -f -p $server
    expect_line report 'Single#run.*boot_hook'
    expect_no_line report 'Automaton|Thread#join'
}

# all_threads_sleep PID
all_threads_sleep() {
    ! grep -q '^State:.[^S]' /proc/"$1"/task/*/status
}

# watch_scene SCENE TOOL OPTION...
watch_scene() {
    rm -f go
    start_cart "$1"
    start_tool "${@:2}" -p "$TARGET" $GETPPID
    touch go
    finish_tool
}

@test "stackcount tells apart the Ruby methods that make one native stack, and trace shows them" {
    watch_scene ask stackcount -f
    expect_equal '300 500' "$(samples "$(own 'Object#ask_left');Process\\.ppid") $(samples "$(own 'Object#ask_right');Process\\.ppid")"
    watch_scene ask trace -U -M 1
    expect_equal 'Process.ppid,Object#ask_left [cart.rb]' "$(sed -n 's/^ *//; /^Process\.ppid/,+1p' report | paste -sd ,)"
}

@test "evaluated and internal code has a whole file's name and no false method's, also when it is read back" {
    local chain='Object#built_in \[<internal:shop>\];Object#hidden \[hidden\.rb\];.*;'
    chain+='(Object#evaluate|<compiled>) \[\(eval at till\.rb:7\)\];Object#ask_left'
    watch_scene eval stackcount -f
    expect_line report "$chain"
    mv report recording
    run_tool stackview -f --no-native recording
    expect_line report "$chain"
}

@test "stacks are whole while YJIT compiles, whatever the registers that it has saved hold" {
    start_cart compile --yjit --yjit-call-threshold=1 --yjit-exec-mem-size=8
    start_tool stackcount -f -p "$TARGET" t:syscalls:sys_enter_mprotect
    touch go
    finish_tool
    # Not every build has YJIT.
    ! "$RUBY" --yjit -e RubyVM::YJIT 2>/dev/null || expect_line report 'ruby_run_node;.*Object#find19'
    expect_no_line report truncated
}

@test "a wild pointer or a cycle among Ruby's frames makes a nameless frame or a truncated stack" {
    watch_scene damage stackcount -f
    local inner='Object#damage' name
    expect_equal 1 "$(samples "$(own '<main>');\[ruby\];$(own $inner);...;$(own 'Object#wild_code')")"
    for name in wild cyclic; do
        expect_equal 1 "$(samples "$TRUNCATED;...;$(own $inner);...;$(own "Object#${name}_environment")")"
    done
    expect_line log 'truncated \(Ruby frames unread\)'
}

@test "recordings keep Ruby's frames and their runtime, and --no-runtime leaves them out" {
    start_cart shop --yjit --yjit-exec-mem-size=8
    for format in folded pprof json; do
        run_tool profile -F "$RATE" -U --raw --format $format -o recording -p "$TARGET" 300ms
        run_tool symbolize --format json recording
        expect_line report 'Scale#weigh'
        expect_line report '"runtime": ?"ruby"'
    done
    sample_until ruby_run_node --no-runtime
    expect_whole_stacks
    expect_no_line report 'cart\.rb'
}

@test "an unknown version or build of Ruby has native stacks, and one warning for all its processes" {
    local original=$RUBY
    # shellcheck disable=SC2016
    for change in 'version s/ruby \d\.(\d\.\d+(p\d+)? \()/ruby 9.$1/g' 'build s/\x48\x8b\x47\x10\x48\x8b\x40\x40/\x48\x8b\x47\x10\x48\x8b\x40\x48/g'; do
        RUBY=$original
        copy_ruby perl -0777 -pi -e "${change#* }"
        # shellcheck disable=SC2016
        sample -- sh -c 'for _ in 1 2; do "$0" --version; done' "$RUBY"
        expect_equal 1 "$(grep -c "is an unknown ${change%% *} of Ruby" log)"
        [[ $change == build* ]] || {
            start_cart shop
            sample_until ruby_run_node
            expect_whole_stacks
            expect_no_line report 'cart\.rb'
        }
    done
}
