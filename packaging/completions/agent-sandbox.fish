# Completion for fish. Commands and flags are read from --help, so they never fall behind.

function __agent_sandbox_choices
    set -l words (commandline -opc)
    contains -- -- $words; and return
    if test (count $words) -eq 1
        $words[1] --help 2>/dev/null | string replace -rf '^  ([a-z]+) +' '$1\t'
    else if string match -q -- '-*' (commandline -ct)
        set -l depth 2
        test $words[2] = box; and test (count $words) -gt 2; and set depth 3
        $words[1..$depth] --help 2>/dev/null | string replace -rf '^  (--[a-z-]+)( \S+)* +' '$1\t'
    else if test (count $words) -eq 3; and test $words[2] = box; and not contains -- $words[3] open cp list
        $words[1] box list 2>/dev/null | tail -n +2 | string replace -r ' .*' ''
    else
        switch $words[-1]
            case --profile --profiles
                printf '%s\n' hardened agent judge coding docker-baseline subprocess
            case --backend
                printf '%s\n' auto native landlock docker podman gvisor microvm kubernetes
            case --language
                printf '%s\n' bash c cpp csharp go go_test java lua node perl php pytest python r ruby rust sh typescript
            case --network
                printf '%s\n' none full
            case box
                printf '%s\n' open exec cp list diff apply snapshot close
            case export
                printf '%s\n' docker compose kubernetes seccomp
        end
    end
end

complete -c agent-sandbox -a '(__agent_sandbox_choices)'
complete -c agent-sandbox -n __fish_is_first_arg -f
