"""Builds a wheel and a tarball into dist/, for any x86-64 Linux with glibc 2.28 or later."""

import json
import shutil
import tarfile
import tempfile
from argparse import Namespace
from pathlib import Path

from scripts import conda, dependencies, toolkit
from scripts.paths import BUILD, DIST, REPO
from scripts.shell import DevError, output_of, run

PLATFORM = "manylinux_2_28_x86_64"
# What the build links beyond glibc, and the conda package that has its licence.
BUNDLED = {
    "libsqlite3.so.0": "libsqlite",
    "libxxhash.so.0": "xxhash",
    "libz.so.1": "libzlib",
    "libzstd.so.1": "zstd",
}


def build_wheel(tools: Path, folder: Path) -> Path:
    env = {
        "CC": str(tools / "bin/x86_64-conda-linux-gnu-gcc"),
        "PKG_CONFIG_LIBDIR": str(tools / "lib/pkgconfig"),
        "PKG_CONFIG_PATH": "",
        "CFLAGS": f"-ffile-prefix-map={REPO}=.",
        "LDFLAGS": f"-s -Wl,-rpath-link={tools / 'lib'}",
    }
    settings = [
        f"--config-settings=build-dir={BUILD.with_name(f'{BUILD.name}-package')}",
        f"--config-settings=setup-args={toolkit.include_option()}",
    ]
    pip: list[str | Path] = [dependencies.PYTHON, "-m", "pip", "--disable-pip-version-check"]
    run(*pip, "wheel", "--no-deps", f"--wheel-dir={folder}", *settings, REPO, env=env)
    return next(folder.glob("*.whl"))


def bundle(tools: Path, data: Path) -> None:
    """`data` is the wheel's folder of scripts, headers and data."""
    private, patchelf = data / "data/lib/culprit", tools / "bin/patchelf"
    (private / "bundled").mkdir()
    for name, package in BUNDLED.items():
        shutil.copy(tools / "lib" / name, private / "bundled")
        record = json.loads(next(tools.glob(f"conda-meta/{package}-[0-9]*.json")).read_text())
        if (licences := Path(record["extracted_package_dir"], "info/licenses")).exists():
            shutil.copytree(licences, data / "data/share/doc/culprit" / package)
    run(patchelf, "--set-rpath", "$ORIGIN/../lib/culprit/bundled", data / "scripts/culprit")
    for library in private.glob("*/*.so*"):
        # What lives in a job on a card needs only glibc, and must not steer the job's searches.
        if library.parent.name == "recorder":
            run(patchelf, "--remove-rpath", library)
        else:
            run(patchelf, "--set-rpath", "$ORIGIN:$ORIGIN/../bundled", library)


def write_tarball(unpacked: Path, data: Path) -> None:
    def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid = entry.gid = 0
        entry.uname = entry.gname = "root"
        return entry

    name = unpacked.name.removeprefix("cuda_")
    places = {
        data / "data": "",
        data / "scripts": "/bin",
        data / "headers": "/include",
        data / "purelib": "/lib/culprit/python",
    }
    with tarfile.open(DIST / f"{name}-linux-x86_64.tar.gz", "w:gz") as archive:
        for source, place in places.items():
            archive.add(source, name + place, filter=anonymous)


def main(_: Namespace) -> int:
    dependencies.for_building()
    dependencies.for_testing()
    tools = conda.install("old-glibc")
    if not tools:
        raise DevError("the compiler for glibc 2.28 comes from conda-forge, so it needs micromamba")
    shutil.rmtree(DIST, ignore_errors=True)
    DIST.mkdir()
    wheel = tools / "bin/wheel"
    with tempfile.TemporaryDirectory() as folder:
        run(wheel, "unpack", f"--dest={folder}/unpacked", build_wheel(tools, Path(folder)))
        (unpacked,) = Path(folder, "unpacked").iterdir()
        (data,) = unpacked.glob("*.data")
        bundle(tools, data)
        write_tarball(unpacked, data)
        run(wheel, "pack", f"--dest-dir={DIST}", unpacked)
    run(wheel, "tags", "--remove", f"--platform-tag={PLATFORM}", next(DIST.glob("*.whl")))
    print(output_of("du", "--human-readable", *sorted(DIST.iterdir())))
    return 0
