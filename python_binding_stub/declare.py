"""Turns the public headers into a cffi module, so that no declaration is written twice.

usage: declare.py COMPILER INCLUDE_FOLDER MODULE
"""

import re
import subprocess
import sys
from pathlib import Path

import cffi

HEADERS = "".join(f"#include <fovea/{name}.h>\n" for name in ("fovea", "operator_type", "job", "export"))
INCLUDES = ["include", "../io/include", "../export/include"]
INLINE_FUNCTION = re.compile(r"^static inline [^{]*\{(?:[^\n]*\}$|.*?^\})", re.MULTILINE | re.DOTALL)


def own_declarations(compiler: str, folder: str, source: str) -> str:
    """Preprocesses the headers that `source` includes, and leaves out what comes from those of the system."""
    command = [compiler, "-E", "-std=c11", "-D__attribute__(x)=", *(f"-I{path}" for path in INCLUDES), "-"]
    text = subprocess.check_output(command, input=source, text=True, cwd=Path(folder).parent)
    lines, own = [], False
    for line in text.splitlines():
        if marker := re.match(r'# \d+ "(.*)"', line):
            own = marker[1].startswith(tuple(f"{path}/fovea/" for path in INCLUDES))
        elif own and not line.startswith("#"):
            lines.append(line)
    return INLINE_FUNCTION.sub("", "\n".join(lines))


def main(compiler: str, folder: str, module: str) -> None:
    builder = cffi.FFI()
    builder.cdef(own_declarations(compiler, folder, HEADERS))
    builder.set_source("fovea._declarations", None)
    Path(module).unlink(missing_ok=True)  # cffi would leave an equal file with its old date
    builder.emit_python_code(module)


if __name__ == "__main__":
    main(*sys.argv[1:])
