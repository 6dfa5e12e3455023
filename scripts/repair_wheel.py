"""Makes manylinux wheels of a plain one: each plugin of a large library moves to a wheel of its own, and auditwheel
puts into each wheel the libraries that it needs.

usage: repair_wheel.py WHEEL FOLDER
"""

import json
import shutil
import subprocess
import sys
import tempfile
from email.parser import Parser
from pathlib import Path

# A loader comes with the user's driver, and must be the one that the driver knows.
NOT_BUNDLED = ["libvulkan.so.*", "libOpenCL.so.*", "libfovea*"]


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout


def only(folder: Path, pattern: str) -> Path:
    (found,) = folder.glob(pattern)
    return found


def split_extras(tree: Path) -> list[Path]:
    """A tree for each package fovea-NAME that an extra requires. It installs its plugin among Fovea's own."""
    info = only(tree, "*.dist-info")
    metadata = Parser().parsestr((info / "METADATA").read_text())
    version, trees = metadata["Version"], []
    for required in metadata.get_all("Requires-Dist", []):
        if not required.startswith("fovea-"):
            continue
        name = required.partition(";")[0].strip()
        extra = tree.with_name(name)
        own_info = extra / f"{name.replace('-', '_')}-{version}.dist-info"
        own_info.mkdir(parents=True)
        (extra / "fovea/native").mkdir(parents=True)
        shutil.move(tree / f"fovea/native/lib{name}.so", extra / "fovea/native")
        shutil.copy(info / "WHEEL", own_info)
        (own_info / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            f"Summary: A file format for Fovea, with its libraries\nRequires-Dist: fovea=={version}\n"
        )
        trees.append(extra)
    return trees


def unpack(wheel: Path, folder: Path) -> Path:
    run("wheel", "unpack", wheel, "--dest", folder)
    return only(folder, "*")


def pack(tree: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    run("wheel", "pack", tree, "--dest-dir", folder)


def add_licenses(tree: Path) -> None:
    """Of the Debian packages that auditwheel lists as the source of what it copied."""
    info = only(tree, "*.dist-info")
    (info / "licenses").mkdir(exist_ok=True)
    for component in json.loads((info / "sboms/auditwheel.cdx.json").read_text())["components"]:
        if component["purl"].startswith("pkg:deb/"):
            name = component["name"]
            shutil.copy(f"/usr/share/doc/{name}/copyright", info / f"licenses/{name}.txt")


def repair(tree: Path, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        pack(tree, work / "plain")
        excluded = [f"--exclude={pattern}" for pattern in NOT_BUNDLED]
        run("auditwheel", "repair", *excluded, "--wheel-dir", work / "repaired", only(work / "plain", "*"))
        repaired = unpack(only(work / "repaired", "*"), work / "tree")
        add_licenses(repaired)
        pack(repaired, folder)


def main(wheel: str, folder: str) -> None:
    with tempfile.TemporaryDirectory() as work:
        tree = unpack(Path(wheel), Path(work))
        for each in [*split_extras(tree), tree]:
            repair(each, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
