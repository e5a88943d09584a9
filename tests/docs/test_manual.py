"""The manual's examples run as printed, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from hybridray.cli.samples import write_samples
from tests.features.documents import typeset

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
SAMPLES = "hybridray-demo/samples"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (CHECKOUT / page).read_text(), re.M | re.S)


def follow(page, folder):
    """Runs a page's Python as one script, and then its hybridray commands. Returns what they print.

    A few pictures stand in for those of `hybridray demo`, which has tests of its own.
    """
    # The fixtures that keep Ray apart also give a scratch home.
    write_samples(Path.home() / "Pictures" if page == "README.md" else folder / SAMPLES, count=8)
    (folder / "papers").mkdir(exist_ok=True)
    (folder / "papers/report.pdf").write_bytes(typeset.pdf(*map(typeset.lines, ["Contents", "The budget"])))
    (folder / "page.py").write_text("\n".join(blocks(page, "python")))
    lines = [line for block in blocks(page, "sh") for line in block.splitlines() if line != "hybridray demo"]
    script = "\n".join(["python page.py", *(line for line in lines if line.startswith("hybridray "))])
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    ran = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env={**os.environ, "PATH": path}, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "printed", "made"),
    [
        slow("docs/tutorial.md", " hills image/jpeg\n0\n", "copies.html"),
        ("docs/ingest.md", "8 {}\nb'Welcome'", "archive"),
        ("docs/expand.md", "monday.txt Call the bank.\n[('pages/report.pdf/00000002.jpg', 2)]", "archive"),
        slow("docs/query.md", "id,size,mime", "restored/hills/0001.jpg"),
        slow("docs/search.md", "[('hills/0001.jpg', 0.0), ", "similar.html"),
        slow("docs/train.md", "{'train': 7, 'val': 1}", "shards/train/shard-000000.tar"),
        slow("docs/mapreduce.md", "{'photos': 8}", "sorted/_SUCCESS"),
        slow("docs/similarity.md", "True monday", "archive"),
    ],
)
def test_a_page_runs_as_printed(page, printed, made, without_ray, tmp_path):
    assert printed in follow(page, tmp_path)
    assert (tmp_path / made).exists()


@pytest.mark.slow
def test_the_readme_runs_again_when_the_files_have_changed(without_ray, tmp_path):
    assert ", 3, 64, 64])" in follow("README.md", tmp_path)
    assert (tmp_path / "copies.html").exists()
    Image.effect_noise((64, 64), 50).save(Path.home() / "Pictures/new.png")
    assert ", 3, 64, 64])" in follow("README.md", tmp_path)


@pytest.mark.slow
def test_the_page_with_a_model_runs_on_ray(ray_cluster, tmp_path):
    assert "\n0 {}\nphash: 8 computed" in follow("docs/extract.md", tmp_path)


@pytest.mark.parametrize("page", [*PAGES, CHECKOUT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_manual_stays_short():
    assert len(PAGES) <= 21
    assert sum(len(page.read_text().split()) for page in PAGES) <= 22_000
