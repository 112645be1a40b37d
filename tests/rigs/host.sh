# shellcheck shell=bash disable=SC2154 # common.sh sets the rig_ variables
# An emulated host with cgroup v2 under systemd, for the rigs that run their command in one. It has
# no network, boots a folder of this machine's and discards what it writes there. Inside,
# `as-caller` runs a command as each kind of user. The command's input is empty.
#
# A rig's `start` calls `host_make`, after changing any of these:
host_qemu=(qemu-system-x86_64 -machine q35)
host_cpu=Nehalem
host_cpus=2
host_memory=3G
host_disk=2G # holds /etc and /tmp
host_console=ttyS0
host_patience=180 # seconds without a sign of life, the boot included
host_options='quiet oops=panic panic=-1 mitigations=off cryptomgr.notests no_timer_check' # the kernel's
host_modules=(virtio_pci virtio_console virtio_blk 9pnet_virtio 9p overlay crc32c_generic ext4 veth)

# host_make ROOT KERNEL: the host will boot the system in the folder ROOT. The folder KERNEL has
# boot/vmlinuz-*, lib/modules/ and a static bin/busybox for the same processor.
host_make() {
    host_kernel=$2
    mkdir -p "$rig_state"/{initramfs/modules,exchange,root,disk/tmp}
    # Without the mounts below it, and read-only whatever the machine's own root does.
    mount -o bind,ro "$1" "$rig_state/root"
    cp --archive "$rig_state/root/etc" "$rig_state/disk/"
    host_shares=()
    : >"$rig_state/initramfs/shares"
    : >"$rig_state/initramfs/setup"
    # The checkout and the data beside it may be on another file system, so they are shared apart.
    host_share "$(dirname "$rig_root")" "$(dirname "$rig_root")"
}

# host_share FOLDER INSIDE: shows a folder inside, read-only, where every user can reach it.
host_share() {
    host_shares+=("$1")
    echo "share${#host_shares[@]} $2" >>"$rig_state/initramfs/shares"
}

# host_setup <SCRIPT: Bash that runs inside, as root, before the command and in the same shell.
host_setup() { cat >>"$rig_state/initramfs/setup"; }

# Copies modules into the initramfs, and lists each after those that it needs.
host_add_modules() {
    local name file needs
    for name; do
        [[ ! -e modules/$name ]] || continue
        file=$(find "$host_kernel"/lib/modules/ -name "$name.ko*" -print -quit)
        [[ $file ]] || continue # built into the kernel
        xz --decompress --force --stdout "$file" >"modules/$name"
        IFS=, read -ra needs < <(grep -zoaP '^depends=\K.*' "modules/$name" | tr '\0' '\n') || :
        host_add_modules "${needs[@]}"
        echo "$name" >>modules/order
    done
}

host_pack_initramfs() (
    cd "$rig_state/initramfs" || exit
    {
        export -p
        # shellcheck disable=SC2016 # for the machine's shell
        echo 'unset TMPDIR; export ASB_REPORTS=/run/exchange PATH=/run/bin:$PATH'
        echo "set -e; trap 'exit 125' EXIT"
        cat setup
        printf 'cd %q; trap - EXIT; exec' "$OLDPWD"
        printf ' %q' "$@"
    } >./command
    host_add_modules "${host_modules[@]}"
    cp "$host_kernel/bin/busybox" "$rig_root"/tests/rigs/vm/* .
    find . | busybox cpio -o -H newc >../initrd 2>/dev/null
)

# host_watch PID: waits for the emulator, and ends it if the machine stops renewing its file `alive`.
host_watch() {
    local silent=0
    while kill -0 "$1" 2>/dev/null; do
        if rm "$rig_state/exchange/alive" 2>/dev/null; then
            silent=0
        elif ((++silent > host_patience)); then
            rig_say "the machine has shown no sign of life for $host_patience seconds"
            kill -KILL "$1"
        fi
        sleep 1
    done
}

# Runs a new machine to its end. What the command printed is also kept in $rig_state/printed.
host_boot() {
    local exchange=$rig_state/exchange share=security_model=passthrough,multidevs=remap shares=() i
    local out err relays
    rm -f "$rig_state/disk.img"
    mkfs.ext4 -q -O ^has_journal -d "$rig_state/disk" "$rig_state/disk.img" "$host_disk" >/dev/null
    for i in "${!host_shares[@]}"; do
        shares+=(-virtfs "local,mount_tag=share$((i + 1)),path=${host_shares[i]},readonly=on,$share")
    done
    exec {out}> >(tee -a "$rig_state/printed")
    relays=($!)
    exec {err}> >(tee -a "$rig_state/printed" >&2 {out}>&-)
    relays+=($!)
    "${host_qemu[@]}" -accel tcg -cpu "$host_cpu" -smp "$host_cpus" -m "$host_memory" -nodefaults \
        -no-user-config -display none -no-reboot -kernel "$host_kernel"/boot/vmlinuz-* \
        -initrd "$rig_state/initrd" -append "console=$host_console $host_options" \
        -serial "file:$rig_state/log/console" \
        -drive "file=$rig_state/disk.img,format=raw,if=virtio,cache=unsafe" \
        -virtfs "local,mount_tag=root,path=$rig_state/root,readonly=on,$share" \
        -virtfs "local,mount_tag=exchange,path=$exchange,$share" "${shares[@]}" \
        -device virtio-serial-pci \
        -chardev file,id=out,path=/dev/fd/3 -device virtserialport,chardev=out,name=out \
        -chardev file,id=err,path=/dev/fd/4 -device virtserialport,chardev=err,name=err \
        3>&"$out" 4>&"$err" </dev/null &>"$rig_state/log/qemu" &
    exec {out}>&- {err}>&-
    host_watch $!
    wait "${relays[@]}"
}

rig_run() {
    local exchange=$rig_state/exchange
    host_pack_initramfs "$@"
    host_boot
    # Emulation now and then hangs early. A command that has reported anything is never run again.
    if [[ ! -s $exchange/status && ! -s $rig_state/printed ]]; then
        tail --lines 40 "$rig_state"/log/* >&2
        rig_say "the machine stopped before the command printed anything; booting it once more"
        host_boot
    fi
    if [[ ! -s $exchange/status ]]; then
        tail --lines 40 "$rig_state"/log/* >&2
        rig_die "the machine stopped before the command ended"
    fi
    [[ -z ${ASB_REPORTS:-} ]] ||
        find "$exchange" -type f \( -name '*.xml' -o -name '*.json' \) -exec cp -t "$ASB_REPORTS" {} +
    return "$(<"$exchange/status")"
}
