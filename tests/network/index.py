"""A package index and a Git repository, built from nothing, for one file server to offer."""

import io
import json
import subprocess
import sysconfig
import tarfile
import zipfile

EXTENSION = """
#define Py_LIMITED_API 0x03080000
#include <Python.h>
static struct PyModuleDef definition = { PyModuleDef_HEAD_INIT, "fast" };
PyMODINIT_FUNC PyInit_fast(void)
{
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "answer", 42);
    return module;
}
"""

# A build back end that runs at install time, as any source package's may.
BACKEND = """
import shutil
def build_wheel(folder, *args, **keywords):
    shutil.copy("{wheel}", folder)
    return "{wheel}"
"""


def wheel(name, files, tag="py3-none-any", requires=(), scripts=""):
    """Return a wheel's file name and bytes."""
    needs = "".join(f"Requires-Dist: {need}\n" for need in requires)
    metadata = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{needs}",
        "WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
        "entry_points.txt": f"[console_scripts]\n{scripts}\n",
        "RECORD": "",
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, data in files.items():
            archive.writestr(path, data)
        for path, data in metadata.items():
            archive.writestr(f"{name}-1.0.dist-info/{path}", data)
    return f"{name}-1.0-{tag}.whl", content.getvalue()


def tarball(top, files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for path, data in files.items():
            member = tarfile.TarInfo(f"{top}/{path}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def source_package(name, build_code):
    """A package whose installation runs `build_code`, which may rewrite the wheel."""
    built, content = wheel(name, {f"{name}.py": "built = True\n"})
    project = 'build-system = {requires = [], build-backend = "backend", backend-path = ["."]}'
    backend = build_code + BACKEND.format(wheel=built)
    files = {"pyproject.toml": project.encode(), "backend.py": backend.encode(), built: content}
    return f"{name}-1.0.tar.gz", tarball(f"{name}-1.0", files)


def publish(root, package):
    name, content = package
    folder = root / "simple" / name.split("-")[0]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content)


def compiled_wheel(root):
    include = f"-I{sysconfig.get_path('include')}"
    library = root / "fast.abi3.so"
    command = ["cc", "-shared", "-fPIC", include, "-xc", "-", "-o", library]
    subprocess.run(command, input=EXTENSION, text=True, check=True)
    platform = sysconfig.get_platform().replace("-", "_")
    return wheel("fast", {library.name: library.read_bytes()}, tag=f"cp38-abi3-{platform}")


def make_repository(root):
    source = root / "source"
    source.mkdir()
    (source / "README").write_text("cloned\n")
    script = """git init -q && git add . && git -c user.name=t -c user.email=t@test commit -qm first
        git clone -q --bare . ../repo.git && git -C ../repo.git update-server-info"""
    subprocess.run(["sh", "-ec", script], cwd=source, check=True)


def make_index(root):
    """`greeter` has a script and needs `fast`, which is compiled. `plain` needs nothing."""
    greeter = {"greeter.py": "import fast\ndef main():\n    print('hello', fast.answer)\n"}
    publish(root, compiled_wheel(root))
    publish(root, wheel("greeter", greeter, requires=["fast"], scripts="greet = greeter:main"))
    publish(root, wheel("plain", {"plain.py": "name = 'plain'\n"}))
    publish(root, wheel("hooked", {"hooked.pth": "deep\n", "deep/hooked.py": "name = 'hooked'\n"}))
    make_repository(root)
    return root


def add_npm_package(root, url):
    manifest = {"name": "seven", "version": "1.0.0"}
    files = {"package.json": json.dumps(manifest).encode(), "index.js": b"module.exports = 7"}
    (root / "seven.tgz").write_bytes(tarball("package", files))
    version = {**manifest, "dist": {"tarball": f"{url}/seven.tgz"}}
    listing = {"name": "seven", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    (root / "seven").write_text(json.dumps(listing))
