"""Packs an installed Candor as a wheel, whose files go under the environment's own prefix.

pip uses this as its build backend, and `cargo xtask package` runs it as `make_wheel.py PREFIX FOLDER`.
"""

from __future__ import annotations

import base64
import functools
import hashlib
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

METADATA = """Metadata-Version: 2.1
Name: candor-mpi
Version: {version}
Summary: An MPI library and launcher, with MPICH's binary interface
License: MIT OR Apache-2.0
"""
WHEEL = """Wheel-Version: 1.0
Generator: candor
Root-Is-Purelib: false
Tag: {tag}
"""


@functools.cache
def command_alias() -> bytes:
    """A small program that runs `candor`, of which each command would otherwise be a copy."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-Os", "-s", Path(__file__).resolve().with_name("alias.c"), "-o", "alias"], cwd=folder, check=True)
        return Path(folder, "alias").read_bytes()


def contents(path: Path) -> bytes | None:
    """What stands for a file in a wheel, which can hold no links."""
    if path.is_symlink() and path.parent.name == "bin":
        return command_alias()
    if not path.is_symlink() or ".so" not in path.suffixes:
        return path.read_bytes()
    # A process could load two copies of a library. So the linker's names become linker scripts,
    # and the loader's are left to mpiexec, which redirects them.
    return f"INPUT({path.resolve().name})\n".encode() if path.suffix == ".so" else None


def pack(prefix: Path, folder: Path) -> str:
    """Writes the wheel into `folder`, and gives its name."""
    version = subprocess.check_output([prefix / "bin/candor", "--version"], text=True).split()[1]
    glibc = platform.libc_ver()[1].replace(".", "_")
    tag = f"py3-none-manylinux_{glibc}_{platform.machine()}"
    stem = f"candor_mpi-{version}"
    name, record = f"{stem}-{tag}.whl", []

    with ZipFile(folder / name, "w") as wheel:

        def add(place: str, data: bytes, mode: int = 0o100644) -> None:
            entry = ZipInfo(place)
            entry.external_attr = mode << 16
            wheel.writestr(entry, data, ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            record.append(f"{place},sha256={digest},{len(data)}\n")

        for path in sorted(prefix.rglob("*")):
            if path.is_file() and (data := contents(path)) is not None:
                add(f"{stem}.data/data/{path.relative_to(prefix)}", data, path.stat().st_mode)
        add(f"{stem}.dist-info/METADATA", METADATA.format(version=version).encode())
        add(f"{stem}.dist-info/WHEEL", WHEEL.format(tag=tag).encode())
        add(f"{stem}.dist-info/RECORD", "".join([*record, f"{stem}.dist-info/RECORD,,\n"]).encode())
    return name


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    """The hook of PEP 517."""
    if not shutil.which("cargo"):
        sys.exit("candor: building needs Rust, but there is no cargo in PATH")
    with tempfile.TemporaryDirectory() as prefix:
        subprocess.run(["cargo", "xtask", "install", "--prefix", prefix], check=True)
        return pack(Path(prefix), Path(wheel_directory))


if __name__ == "__main__":
    print(pack(Path(sys.argv[1]), Path(sys.argv[2])))
