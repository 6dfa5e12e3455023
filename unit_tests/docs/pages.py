"""The project's Markdown pages."""

import os
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FOVEA_BUILD", ROOT / "build")).resolve()
PAGES = sorted(
    str(path.relative_to(ROOT)) for pattern in ("*.md", "docs/*.md", "examples/*/*.md") for path in ROOT.glob(pattern)
)
BLOCK = re.compile(r"(?P<skipped><!-- not run: .+? -->\n)?^```(?P<language>\w*)\n(?P<code>(?s:.*?))^```$", re.MULTILINE)


def text_of(page):
    return (ROOT / page).read_text()


def prose_of(page):
    return BLOCK.sub("", text_of(page))
