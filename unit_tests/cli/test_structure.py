"""The command's files use one another in one direction, and the library only through its installed headers."""

import re
import subprocess
from graphlib import TopologicalSorter

from driver import FOVEA, ROOT

SOURCES = {path.relative_to(ROOT / "cli"): path for path in (ROOT / "cli").rglob("*.[ch]")}


def symbols(source, option):
    built = FOVEA.parent / "cli/CMakeFiles/fovea_cli.dir" / f"{source}.o"
    return set(subprocess.check_output(["nm", "--extern-only", "-j", option, built], text=True).split())


def test_no_files_call_one_another_in_a_circle():
    defined = {source: symbols(source, "--defined-only") for source in SOURCES if source.suffix == ".c"}
    used = {source: symbols(source, "--undefined-only") for source in defined}
    needs = {source: {other for other in defined if used[source] & defined[other]} for source in defined}
    assert list(TopologicalSorter(needs).static_order())[-1].name == "main.c"


def test_only_its_own_and_installed_headers_are_included():
    for path in SOURCES.values():
        for header in re.findall(r'#include "(.*)"', path.read_text()):
            folders = path.parent, ROOT / "cli", ROOT / "backends/check"
            assert ".." not in header and any((folder / header).exists() for folder in folders), f"{path}: {header}"
