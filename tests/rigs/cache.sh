# shellcheck shell=bash disable=SC2154 # common.sh sets the rig_ variables
# Fills the rigs' cache with engines and images. Nothing here installs a service on the host.

# rig_cached NAME FUNCTION ARG...: unless $rig_cache/NAME is complete, runs FUNCTION in it, empty.
rig_cached() (
    folder=$rig_cache/$1
    mkdir -p "$rig_cache"
    exec {lock}>"$folder.lock"
    flock "$lock"
    [[ -e $folder.done && -d $folder ]] && exit
    rig_say "fetching $1 into $rig_cache"
    rm -rf --one-file-system "$folder" "$folder.done"
    mkdir "$folder"
    trap 'rig_die "could not fetch ${folder##*/}"' EXIT
    cd "$folder" || exit
    "${@:2}" </dev/null >&2
    touch "$folder.done"
    trap - EXIT
)

# A new machine has no package lists, and old lists name versions that are gone.
rig_refresh_apt() { apt-get -qq update || :; }

# rig_unpack_debs PACKAGE...: extracts these packages, without their dependencies, right here.
rig_unpack_debs() {
    local archive download=(apt-get -qq -o APT::Sandbox::User=root download "$@")
    "${download[@]}" || { rig_refresh_apt && "${download[@]}"; }
    for archive in *.deb; do
        dpkg-deb --extract "$archive" .
        rm "$archive"
    done
}

# rig_conda SPEC...: installs these conda-forge packages into ./env.
rig_conda() {
    command -v micromamba >/dev/null || rig_die "needs micromamba, for $*"
    micromamba create -qy --override-channels -c conda-forge -r "$PWD/mamba" -p "$PWD/env" "$@"
    rm -rf mamba
}

# rig_debian_root TARGET OPTION...: a minimal system from the host's sources, of $rig_release if that
# is set and otherwise of the host's release.
rig_debian_root() {
    local release mirror
    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    rig_refresh_apt
    # shellcheck disable=SC2016 # apt expands the field
    mirror=$(apt-get indextargets --format '$(REPO_URI)' "Codename: $release" | sed -n 1p)
    [[ $mirror ]] || rig_die "apt has no source for $release"
    unshare --mount mmdebstrap --quiet --variant=essential "${@:2}" \
        "${rig_release:-$release}" "$1" "$mirror"
}

# rig_pack_image TAG COMMAND...: wraps ./layer.tar as ./image.tar, in `docker save`'s format.
rig_pack_image() {
    /usr/bin/python3 - "$(dpkg --print-architecture)" "$(sha256sum layer.tar)" "$@" <<'END'
import json, pathlib, sys

architecture, checksum, tag, *command = sys.argv[1:]
config = {
    "os": "linux",
    "architecture": architecture,
    "created": "2020-01-01T00:00:00Z",
    "rootfs": {"type": "layers", "diff_ids": ["sha256:" + checksum.split()[0]]},
    "config": {"Cmd": command, "Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]},
}
manifest = [{"RepoTags": [tag], "Config": "config.json", "Layers": ["layer.tar"]}]
pathlib.Path("config.json").write_text(json.dumps(config))
pathlib.Path("manifest.json").write_text(json.dumps(manifest))
END
    tar --create --file image.tar config.json manifest.json layer.tar
}

rig_build_test_image() {
    rig_debian_root layer.tar --include=python3,python-is-python3 \
        --include=ca-certificates,tzdata,netbase,passwd,python3-pip,git
    rig_pack_image "$ASB_TEST_IMAGE" python3
}

# Debian with Python, as $rig_cache/test-image/image.tar. Its bare root is layer.tar beside it.
rig_test_image() {
    export ASB_TEST_IMAGE=agent-sandbox-test:python
    rig_cached test-image rig_build_test_image
}
