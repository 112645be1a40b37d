# shellcheck shell=bash disable=SC2016,SC2059,SC2154,SC2034
# What an interactive bash or sh reads first, to serve commands. shell_request.c words the rest.
#
# It is interactive so that no error ends it, and so that SIGINT returns it to its prompt from any
# depth. Its own output goes nowhere, which hides prompts and traces of these functions. Commands
# get descriptors 8 and 9, which also carry the packets of packet.h, started by $__asb_mark.
exec 8>&1 9>&2 >/dev/null 2>&1
unset HISTFILE MAILCHECK
__asb_busy='' __asb_status=0

# A background job may have made the pipe non-blocking, and filled it.
__asb_send() { until command printf "$__asb_mark$1" "${2-}"; do :; done; }

__asb_begin() {
    __asb_busy=1
    __asb_send 'S\0\0%s' >&8
    return "$__asb_status"
}

__asb_save_exports() {
    export -p
    command printf '%s\n' 'cd -- "$PWD"' 'return 0'
}

# The host repeats this call after an interrupt, which can discard input.
__asb_end() {
    set -- "$?"
    set +e
    case $__asb_busy in '') return ;; esac
    __asb_busy='' __asb_status=$1
    # For the next shell, if this one is killed. Truncating would make ext4 flush the file.
    __asb_save_exports 1<>"$__asb_file"
    __asb_send 'X\0\3%3d' "$1" >&8
    __asb_send 'Z\0\0%s' >&8
    __asb_send 'Z\0\0%s' >&9
}

__asb_save_bash() {
    local IFS=$' \t\n' __asb_name
    for __asb_name in $(compgen -v); do
        case $__asb_name in
        BASH* | __asb_* | _ | COMP_WORDBREAKS | DIRSTACK | EPOCH* | EUID | FUNCNAME | GROUPS) ;;
        HIST* | IFS | LINENO | PIPESTATUS | PPID | *RANDOM | SECONDS | SHELLOPTS | UID) ;;
        *) declare -p "$__asb_name" ;;
        esac
    done
    shopt -p
    declare -f
    alias -p
}

# After `exit`, or a failure under `set -e`, the next shell takes up where this one ended.
__asb_leave() {
    set +eu
    {
        case $BASH_VERSION in ?*) __asb_save_bash ;; esac
        umask | { read -r __asb_mask && echo "umask $__asb_mask"; }
        __asb_save_exports
    } >|"$__asb_file"
}

trap __asb_leave EXIT
# bash acts on the SIGINT only when it starts another command, hence the colon.
trap 'case $__asb_busy in 1) kill -INT $$; : ;; esac' USR2
