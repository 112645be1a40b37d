"""Building images for the tests: layers from lists of entries, and OCI layouts from layers."""

import gzip
import hashlib
import io
import json
import platform
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"
TIME = 1_600_000_000


def needs(*programs):
    if missing := [name for name in programs if not shutil.which(name)]:
        pytest.skip(f"{' and '.join(missing)} must be installed")


def entry(name, kind, data=b"", mode=0o644, **fields):
    info = tarfile.TarInfo(name)
    info.type, info.size, info.mode, info.mtime = kind, len(data), mode, TIME
    for field, value in fields.items():
        setattr(info, field, value)
    return info, data


def file(name, data="", mode=0o644):
    return entry(name, tarfile.REGTYPE, data.encode() if isinstance(data, str) else data, mode)


def folder(name, mode=0o755):
    return entry(name, tarfile.DIRTYPE, mode=mode)


def symlink(name, target):
    return entry(name, tarfile.SYMTYPE, mode=0o777, linkname=str(target))


def hard_link(name, target):
    return entry(name, tarfile.LNKTYPE, linkname=str(target))


def tar(entries):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def busybox():
    """The entries of a layer with a shell and the usual commands."""
    needs("busybox")
    program = shutil.which("busybox")
    if subprocess.run(["ldd", program], capture_output=True).returncode == 0:
        pytest.skip("busybox must be static (Debian: busybox-static)")
    names = subprocess.check_output([program, "--list"], text=True).split()
    links = [symlink(f"bin/{name}", "busybox") for name in names if name != "busybox"]
    return [folder("bin"), file("bin/busybox", Path(program).read_bytes(), 0o755), *links]


def digest_of(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


class Layout:
    """An OCI layout in a folder."""

    def __init__(self, path):
        self.path = Path(path)
        self.tags = {}
        (self.path / "blobs/sha256").mkdir(parents=True, exist_ok=True)
        (self.path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')

    def blob_path(self, digest):
        return self.path / "blobs" / digest.replace(":", "/")

    def blob(self, data, media_type):
        if not isinstance(data, bytes):
            data = json.dumps(data).encode()
        self.blob_path(digest_of(data)).write_bytes(data)
        return {"mediaType": media_type, "digest": digest_of(data), "size": len(data)}

    def manifest(self, *layers, env=(), architecture=ARCHITECTURE):
        """Each layer is a list of entries, which is compressed, or bytes to use as they are."""
        plain = [layer if isinstance(layer, bytes) else tar(layer) for layer in layers]
        packed = [
            layer if isinstance(layer, bytes) else gzip.compress(data, 1, mtime=0)
            for layer, data in zip(layers, plain, strict=True)
        ]
        configuration = {
            "os": "linux",
            "architecture": architecture,
            "config": {"Env": list(env)},
            "rootfs": {"type": "layers", "diff_ids": [digest_of(data) for data in plain]},
        }
        document = {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": self.blob(configuration, "application/vnd.oci.image.config.v1+json"),
            "layers": [self.blob(d, "application/vnd.oci.image.layer.v1.tar+gzip") for d in packed],
        }
        return self.blob(document, MANIFEST)

    def index(self, **by_architecture):
        entries = [
            {**descriptor, "platform": {"os": "linux", "architecture": name}}
            for name, descriptor in by_architecture.items()
        ]
        return self.blob({"schemaVersion": 2, "mediaType": INDEX, "manifests": entries}, INDEX)

    def tag(self, tag, descriptor):
        """Return the reference of the image."""
        self.tags[tag] = {**descriptor, "annotations": {"org.opencontainers.image.ref.name": tag}}
        index = {"schemaVersion": 2, "manifests": list(self.tags.values())}
        (self.path / "index.json").write_text(json.dumps(index))
        return f"oci:{self.path}:{tag}"

    def add(self, tag, *layers, **options):
        return self.tag(tag, self.manifest(*layers, **options))

    def layers_of(self, tag):
        return json.loads(self.blob_path(self.tags[tag]["digest"]).read_bytes())["layers"]
