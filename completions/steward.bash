# Completes steward's commands and flags, which it takes from the program's own help, and file names.
_steward() {
    local word=${COMP_WORDS[COMP_CWORD]} choices=
    if ((COMP_CWORD == 1)); then
        choices="$("$1" --help | sed -n 's/^  \([a-z]\+\)  .*/\1/p') --help --version"
    elif [[ $word == -* ]]; then
        choices=$("$1" "${COMP_WORDS[1]}" --usage 2>/dev/null | grep -o -- '--[a-z-]\+')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _steward steward
