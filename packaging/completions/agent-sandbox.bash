# Completion for bash. Commands and flags are read from --help, so they never fall behind.

_agent_sandbox() {
    local program=${1/#\~/$HOME} current=$2 previous=$3 depth=1 words
    COMPREPLY=()
    [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " != *" -- "* ]] || return 0

    if ((COMP_CWORD == 1)); then
        words=$("$program" --help 2>/dev/null | sed -n 's/^  \([a-z][a-z]*\) .*/\1/p')
    elif [[ $current == -* ]]; then
        [[ ${COMP_WORDS[1]} != box ]] || ((COMP_CWORD == 2)) || depth=2
        words=$("$program" "${COMP_WORDS[@]:1:depth}" --help 2>/dev/null | sed -n 's/^  \(--[a-z-]*\).*/\1/p')
    elif [[ ${COMP_WORDS[1]} == box && $COMP_CWORD == 3 && $previous != @(open|cp|list) ]]; then
        words=$("$program" box list 2>/dev/null | sed '1d; s/ .*//')
    else
        case $previous in
        --profile | --profiles) words="hardened agent judge coding docker-baseline subprocess" ;;
        --backend) words="auto native landlock docker podman gvisor microvm kubernetes" ;;
        --language) words="bash c cpp csharp go go_test java lua node perl php pytest python r ruby rust sh typescript" ;;
        --network) words="none full" ;;
        box) words="open exec cp list diff apply snapshot close" ;;
        export) words="docker compose kubernetes seccomp" ;;
        *) return 0 ;;
        esac
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _agent_sandbox agent-sandbox
