#!/usr/bin/env bats
# --top and the flame graph in SVG. Their sums are checked on folded text, whose counts are known.

load helpers/common
load helpers/store

# row NAME: prints the numbers on the first line of the report that ends with NAME.
row() {
    NAME=$1 perl -ne '/^((?: +[-+\d.%~]+)+) +\Q$ENV{NAME}\E$/ or next; print join(" ", split " ", $1); exit' report
}

# boxes FILE: prints "NAME (COUNT DEPTH WIDTH FILL" for each box of a flame graph, ours or flamegraph.pl's.
boxes() {
    /usr/bin/python3 -c '
import re, sys, xml.etree.ElementTree as tree
boxes = [(box.find("{*}title").text, box.find("{*}rect")) for box in tree.parse(sys.argv[1]).findall(".//{*}g[{*}title]")]
rows = sorted({-float(rect.get("y")) for _, rect in boxes})
for title, rect in boxes:
    print(re.sub(r" samples.*", "", title), rows.index(-float(rect.get("y"))), -(-float(rect.get("width")) // 1), rect.get("fill"))
' "$1" | sort
}

write_calls() {
    cat >calls.folded <<'END'
app;main;parse;parse;lex 400
app;main;parse;parse 100
app;main;render;lex 50
app;main;render 300
app;main;<b>&"größer"</b> 150
END
}

@test "--top has each function's own share and its total, in which recursion counts once" {
    write_calls
    run_tool symbolize --top calls.folded
    expect_equal '450 45.0% 45.0%' "$(row lex)"
    expect_equal '300 30.0% 35.0%' "$(row render)"
    expect_equal '100 10.0% 50.0%' "$(row parse)"
    expect_equal '0 0.0% 100.0%' "$(row main)"
    expect_equal 'lex render' "$(awk 'NR == 4 || NR == 5 { print $NF }' report | xargs)"
    expect_equal 'main parse parse lex' "$(sed '1,/^The hottest path/d; / app$/d; s/.* //' report | xargs)"
}

@test "--top fits a screen however many functions there are, and accounts for the rest" {
    perl -e 'print join(";", "app", map("level$_", 1 .. 200), "leaf$_"), " $_\n" for 1 .. 1000' >wide.folded
    run_tool symbolize --top wide.folded
    expect_between 20 44 "$(wc -l <report)"
    expect_line report '^ +1000 .* leaf1000$'
    expect_equal $((1000 * 1001 / 2)) "$(sed '1,/FUNCTION$/d; /^$/,$d' report | awk '{ sum += $1 } END { print sum }')"
}

@test "--top gives the shares that a program is built to have" {
    run_tool profile --top -F "$RATE" -U -- "$FIXTURES/shares"
    expect_status 0
    expect_line report '^profile: [0-9]+ samples in '
    expect_line report '^ +[0-9]+ +(4[5-9]|5[0-4])\.[0-9]% +half \[shares\]$'
    expect_line report '^ +[0-9]+ +[0-9.]+% +(9[0-9]|100)\.[0-9]% +burn \[shares\]$'
}

has_three_reports() {
    (($(grep -c 'profile: ' "$1") >= 3))
}

@test "on a terminal, each interval's --top replaces the last, within the screen" {
    start sh -c 'while :; do :; done'
    local command="profile -q --top --interval 150ms -p $!"
    start script -qec "stty rows 22 cols 40; exec $command" /dev/null >screen </dev/null
    wait_until has_three_reports screen
    kill -INT "$(pgrep --parent $!)"
    wait_for $!
    expect_equal "$(grep -c 'profile: ' screen)" "$(grep -c $'\e\\[H\e\\[Jprofile: ' screen)"
    sed $'s/\e\\[[HJ]//g; s/\r//' screen >report
    expect_no_line report '^.{41}'
    # shellcheck disable=SC2086
    start $command >report
    wait_until has_three_reports report
    expect_no_line report $'\e'
}

@test "the SVG has the boxes that flamegraph.pl draws, each on its caller" {
    write_calls
    sed -i '/größer/s/<b>.*>/escape/' calls.folded
    run_tool symbolize calls.folded -o ours.svg
    perl /usr/share/perl5/Devel/NYTProf/flamegraph.pl calls.folded >theirs.svg
    expect_equal "$(boxes theirs.svg | cut -d ' ' -f 1-4 | tr -d ,)" "$(boxes ours.svg | cut -d ' ' -f 1-4)"
    expect_line ours.svg '<title>render .*<rect x="777.0"' # 10 + 1180 * (150 + 500) / 1000
    expect_line ours.svg '<title>lex \(50 .*<rect x="777.0"'
}

@test "a name stays text in the SVG" {
    write_calls
    printf 'app;]]>\xff\xef\xbf\xbf<script>alert(1)</script> 500\n' >>calls.folded
    run_tool symbolize calls.folded -o graph.svg
    boxes graph.svg >report
    expect_line report '^<b>&"größer"</b> \(150 '
    expect_line report '^]]>\\xff�<script>alert\(1\)</script> \(500 '
    expect_no_line graph.svg '<(script|b)>'
}

@test "a new ending yields to a format that is asked for, where a released one prevails" {
    write_calls
    run_tool symbolize -f calls.folded -o out.svg
    expect_equal "$(sort calls.folded)" "$(<out.svg)"
    run_tool symbolize --top calls.folded -o out.html
    expect_line out.html FUNCTION
    run_tool symbolize -f calls.folded -o out.json
    expect_line out.json '"type": ?"totals"'
}

@test "an ending that cannot be honoured gets a warning, and the file is text" {
    run_tool trace -o calls.html t:syscalls:sys_enter_getppid -- sh -c :
    expect_status 0
    expect_line log 'warning: .* the file will be text'
    expect_line calls.html '^PID '
    run_tool offcputime --summary -o waits.svg -- sleep 0.01
    expect_status 0
    expect_line log 'warning: .* the file will be text'
    expect_line waits.svg '^PID '
    run_tool profile --interval 1 -o cpu.svg -- true
    expect_status 0
    expect_line log 'warning: .*%H%M%S.* the file will be text'
    run_tool profile --interval 1 --format svg -o cpu.svg -- true
    expect_error 2 '^profile: svg holds one interval to a file'
}

write_two_builds() {
    cat >old.folded <<'END'
app;main;parse.isra.0 4000
app;main;render 4000
app;main;cache 1900
app;main;log 100
END
    cat >new.folded <<'END'
app;main;parse.constprop.3 12000
app;main;render 7790
app;main;log 210
END
}

@test "--top compares by share, with the function that grew most first, and marks what is noise" {
    write_two_builds
    run_tool stackview --diff old.folded new.folded
    expect_line report '^ +\+20\.0 +60\.0% +40\.0% +60\.0% +40\.0% +parse$'
    expect_equal parse "$(sed -n '/FUNCTION$/ { n; s/.* //p }' report)"
    expect_equal '-19.0 0.0% 19.0% 0.0% 19.0%' "$(row cache)"
    expect_equal '-1.1~ 39.0% 40.0% 39.0% 40.0%' "$(row render)"
    expect_equal parse "$(tail -n 1 report | sed 's/.* //')"
}

# grown_path: leaves in the report only the path that grew most from old.folded to new.folded.
grown_path() {
    succeed stackview --diff old.folded new.folded
    sed -i '1,/^The path that grew most/d' report
}

@test "the path that grew most finds a new function whose time is spread thin, under a caller that shrank" {
    printf '%s\n' 'main;render;encode 500' 'main;render;pack 3500' 'main;serve;query 6000' >old.folded
    { printf '%s\n' 'main;render;encode 1000' 'main;render;pack 2500' 'main;serve;query 4000' 'main;log 1000' &&
        seq -f 'main;serve;validate;rule%g 150' 9 && echo 'main;serve;validate;match 200'; } >new.folded
    grown_path
    expect_equal 'main serve validate match' "$(awk '{ print $NF }' report | xargs)"
}

@test "the path that grew most prefers a sure gain to a larger one within noise" {
    printf '%s\n' 'main;render 200' 'main;query 200' >old.folded
    printf '%s\n' 'main;render 230' 'main;query 150' 'main;audit 20' >new.folded
    grown_path
    expect_equal 'main audit' "$(awk '{ print $NF }' report | xargs)"
}

@test "a path that is too long keeps the runtime's function in which the growth starts" {
    echo 'main [app.py];serve [app.py];render [app.py] 900' | tee old.folded >new.folded
    echo "main [app.py];serve [app.py];call;validate [app.py];$(seq -s ';' -f 'eval;f%g [orm.py]' 30) 100" >>new.folded
    grown_path
    expect_equal '+10.0 10.0% 0.0%' "$(row 'validate [app.py]')"
    expect_line report ' f30 \[orm\.py\]$'
}

@test "a comparison in SVG is red where a share grew, blue where it went, and grey within noise" {
    write_two_builds
    run_tool stackview --diff old.folded new.folded -o graph.svg
    boxes graph.svg >report
    expect_line report '^parse \(12000 3 590.0 hsl\(4,'
    expect_line report '^cache \(0 3 112.0 hsl\(215,'
    expect_line report '^render \(7790 3 .* hsl\(0,0%'
}

@test "two builds compare although their programs have different names" {
    write_two_builds
    for build in old new; do
        sed -i "s/^app/app-$build/" $build.folded
        sed 's/^/thread_name=/' $build.folded | stackview -o $build.json
    done
    for pair in 'old.json new.json' 'old.folded new.folded' 'old.folded new.json'; do
        # shellcheck disable=SC2086
        succeed stackview -o graph.svg --diff $pair
        boxes graph.svg >report
        expect_line report '^parse \(12000 2 590.0 hsl\(4,'
        expect_line report '^render \(7790 2 .* hsl\(0,0%'
    done
}

@test "a path that is too long keeps its label, and the runtime's frames above many native ones" {
    perl -e 'print join(";", "pid=7", map("f$_ [app.py]", 1 .. 30), map("native$_", 1 .. 30)), " 5\n"' >deep.folded
    succeed stackview --labels pid deep.folded
    sed -i '1,/^The hottest path/d' report
    expect_line report ' pid=7$'
    expect_line report ' f30 \[app\.py\]$'
    expect_line report ' native30$'
}

@test "a path that is too long keeps the program's frames above many of the kernel's" {
    echo "app;$(seq -s ';' -f 'own%g' 12);$(seq -s ';' -f 'kernel%g_[k]' 30) 5" >deep.folded
    succeed stackview deep.folded
    sed -i '1,/^The hottest path/d' report
    expect_line report ' own6$'
    expect_line report ' own12$'
    expect_line report ' kernel30\b'
}

@test "an ending that promises a format which there is not gets a warning" {
    write_calls
    for name in graph.png graph.HTML calls.json.gz; do
        succeed stackview -o $name calls.folded
        expect_line log "warning: the ending \.${name##*.} chooses no format"
    done
    succeed stackview -o top.txt calls.folded
    expect_empty log
}

@test "Java's hidden classes match from one run to the next" {
    echo "main;LambdaForm\$MH/0x00007f7428002400.invoke 9" >old.folded
    echo "main;LambdaForm\$MH/0x00007f11c8001000.invoke 9" >new.folded
    succeed stackview --diff old.folded new.folded
    expect_equal '+0.0~ 100.0% 100.0% 100.0% 100.0%' "$(row "LambdaForm\$MH.invoke")"
}

@test "a comparison keeps the kernel's functions apart from the user's of the same name" {
    printf '%s\n' 'app;all;memcpy 1000' 'app;read;memcpy_[k] 1000' >old.folded
    printf '%s\n' 'app;all;memcpy 1500' 'app;read;memcpy_[k] 500' >new.folded
    run_tool stackview --diff old.folded new.folded
    expect_line report '^ +\+25\.0 .* memcpy$'
    expect_line report '^ +-25\.0 .* memcpy$'
    expect_line report ' 75\.0% +50\.0% +all$'
}

@test "waits are not compared with samples, nor are samples at two rates added" {
    profile -q -F 499 -o fast.json -- "$FIXTURES/chain"
    profile -q -F 199 -o slow.pb.gz -- "$FIXTURES/chain"
    offcputime -q -o waits.json -- sleep 0.01
    run_tool stackview --diff waits.json fast.json
    expect_error 1 'measures cpu, and its base off_cpu'
    run_tool stackview slow.pb.gz fast.json
    expect_error 1 'another rate'
}

@test "--no-native does not go with --raw, which would take Go's frames for native ones" {
    run_tool profile --raw --no-native -- true
    expect_error 2 'symbolize or stackview'
}

@test "every tool's own lines are passed over in a recording" {
    write_calls
    for tool in "$BIN"/*; do
        echo "${tool##*/}: ready: tracing PID 7"
    done | cat - calls.folded >mixed.folded
    run_tool stackview -f mixed.folded
    expect_equal "$(sort calls.folded)" "$(<report)"
}

@test "--top gives a wait to what called the scheduler" {
    run_tool offcputime --top -m 100000 -- sleep 0.2
    expect_line report '^ +[0-9]+ +100.0% +100.0% +(do|hrtimer)_nanosleep \[kernel\]$'
    expect_no_line report schedule
}

@test "--top calls a wait for the CPU preempted, wherever the thread was" {
    run_tool offcputime --top --state 0 -- taskset -c 0 timeout 0.5 sh -c 'md5sum /dev/zero & md5sum /dev/zero'
    expect_line report '^ +[0-9]+ +(100|9[0-9])\.[0-9]% +[0-9.]+% +\[preempted\]$'
}
