# Completion for bash. The commands and options come from the program's own help.
_culprit() {
    local word=${COMP_WORDS[COMP_CWORD]} choices= i
    for ((i = 2; i < COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} == -- ]]; then
            ((i + 1 == COMP_CWORD)) && mapfile -t COMPREPLY < <(compgen -c -- "$word")
            return 0
        fi
    done
    if ((COMP_CWORD == 1)); then
        choices=$("$1" --help | sed -n 's/^  \([a-z]*\)  *[A-Z].*/\1/p')
    elif [[ $word == -* ]]; then
        choices=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -oE -- '--[a-z][a-z-]+' | sort -u)
    else
        case ${COMP_WORDS[COMP_CWORD - 1]} in
        --device) choices='gpu cpu' ;;
        --on) choices='auto gpu cpu' ;;
        --taps) choices='both cupti interpose' ;;
        --to) choices='c html perfetto' ;;
        esac
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _culprit culprit
