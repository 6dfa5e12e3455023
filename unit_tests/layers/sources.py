"""The product's files, and what each takes from the others: by its includes, and by the symbols of its object file."""

import functools
import json
import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["FOVEA_BUILD"]).resolve()
TOKEN = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|/\*.*?\*/|//[^\n]*""", re.DOTALL)


def files(*folders, suffixes=(".c", ".h")):
    """As paths from the root."""
    found = (path for folder in folders for path in sorted((ROOT / folder).rglob("*")) if path.suffix in suffixes)
    return [str(path.relative_to(ROOT)) for path in found]


def code_of(file):
    """Without C's comments."""
    text = (ROOT / file).read_text()
    return text if file.endswith(".py") else TOKEN.sub(lambda token: token[1] or " ", text)


@functools.cache
def commands():
    """How each file of the product is compiled, where that is not for a test."""
    found = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        output = Path(entry["directory"], re.search(r" -o (\S+)", entry["command"])[1])
        source = Path(entry["file"]).resolve()
        if (
            output.relative_to(BUILD).parts[0] not in ("unit_tests", "fuzz", "benchmarks")
            and BUILD not in source.parents
        ):
            found[str(source.relative_to(ROOT))] = entry["command"], output
    return found


def includes_of(file):
    """The files of the core that it includes, however it spells them."""
    for name in re.findall(r'#\s*include ["<](.+?)[">]', code_of(file)):
        places = [(folder / name).resolve() for folder in ((ROOT / file).parent, ROOT / "core/src")]
        found = next((place for place in places if place.exists()), ROOT)
        if ROOT / "core/src" in found.parents:
            yield str(found.relative_to(ROOT))


@functools.cache
def calls(folder):
    """(user, definer, symbol) among the files of a folder that is linked as one."""
    definers, uses = {}, []
    sources = {str(output): file for file, (_, output) in commands().items() if file.startswith(folder + "/")}
    for line in subprocess.check_output(["nm", "-gPA", *sources], text=True).splitlines():
        output, _, entry = line.partition(": ")
        symbol, kind = entry.split()[:2]
        if kind == "U":
            uses.append((sources[output], symbol))
        else:
            definers[symbol] = sources[output]
    return [(file, definers[symbol], symbol) for file, symbol in uses if symbol in definers]


def cycles(edges):
    """The sets of files that all reach one another."""
    reach = {}
    for user, definer in edges:
        reach.setdefault(user, set()).add(definer)
    for middle, beyond in reach.items():
        for reached in reach.values():
            if middle in reached:
                reached |= beyond
    groups = {frozenset(other for other in reached if file in reach.get(other, ())) for file, reached in reach.items()}
    return sorted(sorted(group) for group in groups if group)
