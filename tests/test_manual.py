"""Every `python` and `sh` example of the manual runs, and every link in it leads somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from deciban import limits
from deciban.families.registry import FAMILIES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    if page.name == "architecture.md":  # Its example registers a family, which is undone.
        monkeypatch.setitem(FAMILIES, "geometric", None)
    names = {}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "sh":
            done = subprocess.run(["bash", "-ec", code], capture_output=True, text=True, input="")
            assert done.returncode == 0, code + done.stderr
        else:
            for extra in re.findall(r"^(?:from|import) (dask|pyspark)", code, re.MULTILINE):
                pytest.importorskip(extra)
            exec(compile(code, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings
            ]


def test_every_limit_is_stated():
    page = (ROOT / "docs" / "limits.md").read_text("utf-8")
    for name, value in vars(limits).items():
        if name.isupper():
            sizes = [
                f"{value / 1024**k:g} {unit}" for k, unit in enumerate(("KiB", "MiB", "GiB"), 1)
            ]
            assert any(form in page for form in (f"{value:,}", *sizes)), name


def test_quick_start():
    script = ROOT / "examples" / "quickstart.py"
    printed = subprocess.run([sys.executable, script], capture_output=True, text=True).stdout
    assert "no  72.0%" in printed
    assert "predicted malignant" in printed
