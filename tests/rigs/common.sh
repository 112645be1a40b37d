# shellcheck shell=bash
# The frame of a rig: a script that starts an engine in private namespaces, runs the caller's
# command beside it, and leaves nothing behind. A rig defines two functions and calls `rig_main`:
#
#   prepare   runs on the host, with its network, and fills the cache
#   start     runs as PID 1 of the new namespaces, starts daemons and exports the command's settings
#
# The rig exits with the command's status, or with 125 when the fault is its own.
set -euo pipefail

rig_root=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../..")
rig_cache=${XDG_CACHE_HOME:-$HOME/.cache}/agent-sandbox-dev/rigs
rig_path=/usr/sbin:/usr/bin:/sbin:/bin

# shellcheck source=cache.sh
source "$rig_root/tests/rigs/cache.sh"

rig_say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

rig_die() {
    rig_say "$@"
    exit 125
}

# rig_daemon PROGRAM ARG...: starts it in $rig_state, with $rig_path as its PATH and its own log.
rig_daemon() {
    env -i -C "$rig_state" "PATH=$rig_path" "HOME=$rig_state" setsid "$@" \
        </dev/null >>"$rig_state/log/$(basename "$1")" 2>&1 &
}

# rig_wait WHAT CHECK...: returns once CHECK succeeds. After three minutes, shows the logs and dies.
rig_wait() {
    local what=$1 began=$SECONDS
    shift
    while ! "$@" </dev/null >"$rig_state/log/last-check" 2>&1; do
        if ((SECONDS - began > 180)); then
            tail --lines 20 "$rig_state"/log/* >&2
            rig_die "$what did not become ready"
        fi
        sleep 0.25
    done
}

# Prints "TYPE MOUNTPOINT OPTIONS PATH" for each cgroup hierarchy, where PATH is our place in it.
rig_hierarchies() {
    local names path point
    while IFS=: read -r _ names path; do
        if [[ $names ]]; then
            point=$(findmnt --first-only -no TARGET -t cgroup -O "$names") || continue
            echo "cgroup $point ${names/#name=/none,name=} $path"
        elif point=$(findmnt --first-only -no TARGET -t cgroup2); then
            echo "cgroup2 $point rw $path"
        fi
    done </proc/self/cgroup
}

# Makes a cgroup below the caller's in each hierarchy, so that the caller's limits still hold.
rig_make_cgroups() {
    local point path group setting
    rig_hierarchies >"$rig_state/hierarchies"
    while read -r _ point _ path; do
        group=$point${path%/}/$(basename "$rig_state")
        mkdir "$group" || rig_die "cannot create a cgroup below $point$path"
        rig_cgroups+=("$group")
        # A new v1 cpuset is empty, and takes no process until it has CPUs and memory nodes.
        for setting in cpuset.cpus cpuset.mems; do
            [[ ! -e $group/tasks || ! -e $group/$setting ]] || cp "$group/../$setting" "$group/"
        done
    done <"$rig_state/hierarchies"
}

# On cgroup v1 a frozen process does not die until it is thawed.
rig_thaw() {
    local file
    while read -r file; do
        echo THAWED >"$file" || :
    done < <(find "$@" -mindepth 2 -name freezer.state) 2>/dev/null
}

rig_tear_down() {
    local group tries
    trap '' HUP INT TERM
    [[ -z $rig_pid ]] || kill -KILL "$rig_pid" 2>/dev/null || :
    for group in "${rig_cgroups[@]}"; do rig_thaw "$group"; done
    for group in "${rig_cgroups[@]}"; do
        for ((tries = 0; tries < 300; tries++)); do
            if find "$group" -type d -delete 2>/dev/null; then break; fi
            sleep 0.1
        done
        [[ ! -d $group ]] || rig_say "$group is still in use"
    done
    rm -rf --one-file-system "$rig_state"
}

rig_outside() {
    local group status=0
    ((EUID == 0)) || rig_die "needs root"
    "$rig_root/tools/install" engines || exit 125
    prepare
    rig_state=$(mktemp -d -t asb-rig.XXXXXX) rig_cgroups=() rig_pid=''
    trap rig_tear_down EXIT
    trap 'exit 125' HUP INT
    trap 'tail --lines 20 "$rig_state"/log/* >&2 || :; exit 125' TERM # as from a time limit
    rig_make_cgroups
    # In the background, so that a signal interrupts the wait. That would also close the input
    # and ignore two signals, which the redirection and `env` undo.
    {
        for group in "${rig_cgroups[@]}"; do echo 0 >"$group/cgroup.procs"; done
        ASB_RIG_STATE=$rig_state exec env --default-signal unshare --kill-child --pid \
            --mount-proc --net --ipc --uts --cgroup "$BASH" "$0" "$@"
    } <&0 &
    rig_pid=$!
    wait "$rig_pid" || status=$?
    rig_pid=''
    exit "$status"
}

# Shows only this rig's part of each cgroup hierarchy, in a /sys that is otherwise read-only.
rig_mount_sys() {
    local type point options
    umount --recursive --lazy /sys
    mount -t sysfs -o ro,nosuid,nodev,noexec sysfs /sys
    mount -t tmpfs -o mode=0755 cgroups /sys/fs/cgroup
    while read -r type point options _; do
        mkdir -p "$point"
        mount -t "$type" -o "$options" "$type" "$point"
    done <"$rig_state/hierarchies"
}

# Engines tune the kernel and write to fixed paths. Neither may reach the host.
rig_shield_host() {
    local folder layer
    mount --no-mtab -t tmpfs -o mode=0755 run /run
    while read -r folder; do
        mount -o bind,ro "$folder" "$folder"
    done < <(find /proc/sys -mindepth 1 -maxdepth 1 ! -name net)
    findmnt -O ro /proc/sys/kernel >/dev/null || rig_die "cannot make /proc/sys read-only"
    for folder in /var/{cache,lib,log}; do
        layer=$rig_state/layers/${folder##*/}
        mkdir -p "$layer"/{upper,work}
        mount -t overlay -o "lowerdir=$folder,upperdir=$layer/upper,workdir=$layer/work" \
            overlay "$folder"
    done
    mkdir "$rig_state/shims"
    ln -s /bin/false "$rig_state/shims/modprobe"
    rig_path=$rig_state/shims:$rig_path
}

rig_inside() {
    local status=0
    rig_state=$ASB_RIG_STATE
    unset ASB_RIG_STATE
    trap 'exit 125' EXIT
    mkdir "$rig_state"/{bin,log}
    export PATH=$rig_state/bin:$PATH
    ip link set lo up
    rig_mount_sys
    rig_shield_host
    start
    trap - EXIT
    rig_run "$@" || status=$?
    rig_thaw /sys/fs/cgroup
    exit "$status"
}

# Runs the command; a rig may redefine it. The command gets a /proc with nothing mounted over it,
# because otherwise the kernel refuses a sandbox a /proc of its own.
rig_run() { unshare --mount-proc -- "$@"; }

rig_main() {
    (($#)) || rig_die "usage: ${0##*/} COMMAND [ARG...]"
    if [[ $$ == 1 && ${ASB_RIG_STATE:-} ]]; then rig_inside "$@"; else rig_outside "$@"; fi
}
