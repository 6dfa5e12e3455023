"""What the pages name exists, and the README's figures are those that were measured."""

import re
import subprocess
from pathlib import Path

import fovea
import pytest
from pages import BLOCK, BUILD, PAGES, ROOT, prose_of, text_of


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", prose_of(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_and_paths_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        path = (ROOT / page).parent / (target or Path(page).name)
        assert path.exists(), target
        assert not anchor or anchor in anchors_of(path), f"{target}#{anchor}"
    folders = "|".join(path.name for path in ROOT.iterdir() if path.is_dir() and not path.name.startswith("build"))
    skipped = [block["code"] for block in BLOCK.finditer(text_of(page)) if block["skipped"]]
    paths = re.findall(rf"(?<![\w/.])(?:{folders})/[\w/.-]*\w", "\n".join([prose_of(page), *skipped]))
    assert [path for path in paths if not (ROOT / path).exists()] == []


@pytest.mark.parametrize("page", PAGES)
def test_c_names_exist(page):
    headers = "".join(path.read_text() for path in ROOT.glob("*/include/**/*.h"))
    known = {"fv_plugin_cpu", *re.findall(r"\w+", headers)}
    assert set(re.findall(r"\b(?:fv|FV)_\w+", prose_of(page))) - known == set()


def test_python_names_exist():
    owners = {"fovea": fovea, "graph": fovea.Graph, "plan": fovea.Plan, "node": fovea.Node}
    owners |= dict.fromkeys(["tensor", "x", "y"], fovea.Tensor)
    named = re.findall(rf"`({'|'.join(owners)})\.(?!dask|backend\b)(\w+)", prose_of("docs/python.md"))
    assert named
    assert [f"{owner}.{name}" for owner, name in named if not hasattr(owners[owner], name)] == []


def test_the_page_of_the_command_has_just_its_options():
    page = text_of("docs/command.md") + text_of("docs/files.md")
    commands = re.findall(
        r"^  ([a-z-]+)", subprocess.check_output([BUILD / "fovea", "--help"], text=True), re.MULTILINE
    )
    assert set(re.findall(r"^fovea ([a-z-]+)", page, re.MULTILINE)) == set(commands)
    helps = "".join(subprocess.check_output([BUILD / "fovea", name, "--help"], text=True) for name in commands)
    assert set(re.findall(r"--[a-z][a-z-]*", page)) == set(re.findall(r"--[a-z][a-z-]*", helps))


def first_table(page, heading):
    """Its rows by their first cells, the headings included."""
    section = prose_of(page).partition(f"# {heading}\n")[2]
    lines = re.findall(r"(?:^\|.*\n)+", section, re.MULTILINE)[0].splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    return rows[0][1:], {row[0]: row[1:] for row in rows[2:]}


def test_the_gpu_headline_is_the_measured_one():
    _, claims = first_table("README.md", "Speed")
    _, times = first_table("docs/performance.md", "Against PyTorch as it comes")
    for claimed, column in zip(claims.values(), (2, 5), strict=True):
        *ratios, mean = (row[column].rstrip("x") for row in times.values())
        assert [cell.partition(",")[0] for cell in claimed] == [mean, min(ratios, key=float), max(ratios, key=float)]


def test_the_cpu_headline_is_the_measured_one():
    claimed = re.search(r"networks is\s+([\d.]+) to ([\d.]+)", text_of("README.md")).groups()
    _, times = first_table("docs/performance.md", "CPU")
    assert list(claimed) == sorted(f"{float(mean.rstrip('x')):.1f}" for mean in times["Geometric mean"][-2:])


@pytest.mark.parametrize("run", ["MobileNetV2", "16,000 x 16,000"])
def test_the_headline_budgets_are_the_measured_ones(run):
    size, unit = re.search(rf"{run} [a-z' ]+ (\d+) ([KM])iB", text_of("README.md")).groups()
    _, rows = first_table("docs/performance.md", "Memory budgets")
    assert [row[0] for label, row in rows.items() if run in label] == [size + unit]
