# shellcheck shell=bash disable=SC2154 # common.sh sets the rig_ variables
# Debian's kernel for the rigs that boot one, unpacked into the cache rather than installed.

rig_fetch_kernel() {
    local package
    rig_refresh_apt
    package=$(apt-cache depends linux-image-amd64 | sed -n 's/^ *Depends: //p' | sed -n 1p)
    rig_unpack_debs "$package" busybox-static
    [[ -d lib ]] || ln -s usr/lib lib
    [[ -d bin ]] || ln -s usr/bin bin
    rm -rf lib/modules/*/kernel/{sound,drivers/{gpu,infiniband,media,net/*/,scsi}}
}

# Fills $rig_cache/kernel with boot/, lib/modules/ and bin/busybox, and sets $rig_kernel.
rig_get_kernel() {
    rig_cached kernel rig_fetch_kernel
    # shellcheck disable=SC2034 # for the rig
    rig_kernel=$(echo "$rig_cache"/kernel/boot/vmlinuz-*)
}
