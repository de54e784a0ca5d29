# shellcheck shell=bash
# Bash completion for one of wholestack's tools: the one that this file is named after.
# It knows no options. It reads them from the tool's --help, and what each takes from its argument's name.

# Prints a line for each flag: the flag, its argument's name or -, and its description.
_wholestack_flags() {
    LC_ALL=C ARGP_HELP_FMT=rmargin=1000 "$1" --help 2>/dev/null | awk '
        /^Examples:/ { exit }
        /^  (    )?-/ {
            argument = "-"
            split(substr($0, match($0, /-/)), columns, /  +/)
            count = split(columns[1], words, " ")
            for (i = 1; i <= count; i++) {
                last = words[i] !~ /,$/
                sub(/,$/, "", words[i])
                if (words[i] ~ /^-.$/ && last)
                    argument = i < count ? words[i + 1] : "-"
                else if (match(words[i], /=/))
                    argument = substr(words[i], RSTART + 1)
                sub(/=.*/, "", words[i])
                if (last)
                    break
            }
            for (; i; i--)
                print words[i], argument, $0
        }'
}

# Prints the first list in a description, such as "text (default), folded or json".
_wholestack_choices() {
    local text=${1// (default)/} list='[a-z_]+((, | or )[a-z_]+)+'
    [[ ${text//, or /;} =~ $list ]] || return
    text=${BASH_REMATCH[0]// or / }
    echo "${text//,/}"
}

# _wholestack_value ARGUMENT DESCRIPTION TEXT
_wholestack_value() {
    local text=$3 before='' words
    if [[ $1 == *,... && $text == *,* ]]; then
        before=${text%,*}, text=${text##*,}
    fi
    case ${1%,...} in
    FILE | PATH | DIR | STORE | BASE)
        compopt -o filenames 2>/dev/null
        mapfile -t COMPREPLY < <(compgen -P "$before" -f -- "$text")
        return
        ;;
    PID) words=$(compgen -G '/proc/[0-9]*' | cut -d / -f 3) ;;
    TID) words=$(compgen -G '/proc/[0-9]*/task/*' | cut -d / -f 5) ;;
    FORMAT | STATE | KEY) words=$(_wholestack_choices "$2") ;;
    *\|*) words=${1//|/ } ;;
    *) return ;;
    esac
    mapfile -t COMPREPLY < <(compgen -P "$before" -W "$words" -- "$text")
}

_wholestack() {
    local tool=${1/#\~\//$HOME/} text=$2 previous=$3 i flag argument description flags=()
    COMPREPLY=()

    for ((i = 1; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == -- ]] || continue
        if declare -F _command_offset >/dev/null; then
            _command_offset $((i + 1))
        elif ((i + 1 == COMP_CWORD)); then
            mapfile -t COMPREPLY < <(compgen -c -- "$text")
        else
            _wholestack_value FILE '' "$text"
        fi
        return
    done

    # Bash makes three words of --flag=value.
    [[ $text != = ]] || text=
    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}

    while read -r flag argument description; do
        if [[ $flag == "$previous" && $argument != - ]]; then
            _wholestack_value "$argument" "$description" "$text"
            return
        fi
        flags+=("$flag")
    done < <(_wholestack_flags "$tool")

    if [[ $text == -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W "${flags[*]}" -- "$text")
    else
        _wholestack_value FILE '' "$text"
    fi
}

complete -F _wholestack "${BASH_SOURCE[0]##*/}"
