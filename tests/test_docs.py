"""The manual's programs run, and its tables agree with the code."""

import re
import subprocess
import sys
from pathlib import Path

import attrs
import pytest

import wryme_actors
from wryme_actors import Limits, Shop, Station, load_config
from wryme_actors.config.shop import Quirk

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/*.md")]


def page(name):
    return (ROOT / "docs" / name).read_text()


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "program",
    [
        pytest.param(program, id=f"{path.name}-{number}")
        for path in PAGES
        for number, program in enumerate(blocks(path.read_text(), "python"), 1)
    ],
)
def test_each_program_in_the_docs_runs(program, tmp_path):
    (tmp_path / "program.py").write_text(program)
    for _ in range(2 if '.db"' in program else 1):  # The second run finds the first one's store.
        done = subprocess.run(
            [sys.executable, "program.py"], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_each_link_leads_to_a_file_and_a_heading(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_sample_files_load_as_they_stand(tmp_path):
    for text in blocks(page("shops.md"), "toml"):
        (tmp_path / text.split()[1]).write_text(text)
    config = load_config(tmp_path, environ={"OPENAI_API_KEY": "set", "ANTHROPIC_API_KEY": "set"})
    assert [shop.name for shop in config.shops] == ["local", "openai", "anthropic"]
    assert config.warnings == ()


def test_every_limit_is_listed_with_its_default():
    rows = re.findall(r"^\| `(\w+)` \| (\S+) \|", page("limits.md"), re.MULTILINE)
    listed = {
        name: None if value == "None" else float(value.replace(",", "")) for name, value in rows
    }
    assert listed == attrs.asdict(Limits())


def test_every_public_name_setting_and_quirk_is_listed():
    reference, shops = page("reference.md"), page("shops.md")
    handles = (wryme_actors.Supervisor, wryme_actors.Window, wryme_actors.Feed, wryme_actors.Book)
    methods = [name for kind in handles for name in dir(kind) if not name.startswith("_")]
    assert [name for name in [*wryme_actors.__all__, *methods] if f"`{name}" not in reference] == []
    settings = [*attrs.fields_dict(Shop), *attrs.fields_dict(Station), *Quirk]
    assert [name for name in settings if f"`{name}`" not in shops] == []
