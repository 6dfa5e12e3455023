import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="session", params=sorted(path.parent for path in HERE.glob("*/commit")), ids=lambda p: p.name)
def release(request):
    """A release's folder here."""
    return request.param


@pytest.fixture(scope="session")
def released(release, tmp_path_factory):
    """Its source tree, out of the repository's history. A shallow clone needs `git fetch --unshallow` first."""
    tree = tmp_path_factory.mktemp("released")
    archive = subprocess.check_output(["git", "archive", (release / "commit").read_text().strip()], cwd=HERE.parents[1])
    subprocess.run(["tar", "-x"], input=archive, cwd=tree, check=True)
    return tree
