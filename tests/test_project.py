"""The shape of the project: its imports, its dependencies, its help, and the manual's examples."""

import ast
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from importlib.util import resolve_name

import pytest

from plsdet_torch.cli import _parser
from plsdet_torch.training import load_recipe
from tests.media import ROOT

PACKAGE = ROOT / "plsdet_torch"
# A module may import only from its own layer and from later ones.
LAYERS = "__main__ __init__ cli batch training counting evaluation feeding data logger runtime video models online learn features boxes kernels backend pixels settings files errors"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def imports():
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(ROOT).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((parts[1], alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield (
                    parts[1],
                    resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1])),
                )


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_imports_point_one_way():
    rank = LAYERS.split().index
    inner = {
        (layer, name.split(".")[1]) for layer, name in imports() if name.startswith("plsdet_torch.")
    }
    assert ("cli", "batch") in inner
    assert not [pair for pair in inner if rank(pair[0]) > rank(pair[1])]


def test_the_declared_dependencies_are_those_imported():
    declared = {
        re.match(r"[\w-]+", entry)[0]
        for entry in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    }
    modules = (
        {name.split(".")[0] for _, name in imports()}
        - sys.stdlib_module_names
        - {"plsdet_torch", "triton", "trackeval", "transformers"}  # With torch, and extras.
    )
    modules |= {"tensorboard" for _, name in imports() if name.endswith(".tensorboard")}
    distributions = packages_distributions()
    assert {min(distributions[module], key=len).lower() for module in modules} == declared


def test_help_explains_every_option():
    commands = _parser()._subparsers._group_actions[0].choices
    assert set(commands) == {"track", "detect", "count", "train", "evaluate"}
    assert all(action.help for command in commands.values() for action in command._actions)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_manuals_python_runs(page, tmp_path, monkeypatch):
    for folder in "demo", "docs":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    assert "plsdet" in names


def test_the_manuals_commands_parse_and_those_on_the_demo_clip_run(tmp_path, monkeypatch, plsdet):
    shutil.copytree(ROOT / "demo", tmp_path / "demo")
    monkeypatch.chdir(tmp_path)
    lines = [
        line
        for page in PAGES
        for block in blocks(page, "sh")
        for line in block.replace("\\\n", "").splitlines()
    ]
    commands = [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("plsdet ")
    ]
    assert len(commands) > 8
    for arguments in commands:
        options, overrides = _parser().parse_known_args(arguments)
        if options.command == "train":
            load_recipe(options.config, overrides)
        else:
            assert not overrides
        if "demo/campus.mp4" in arguments:
            assert plsdet(*arguments)[0] == 0


def test_the_manuals_links_lead_somewhere():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())
    ]
    assert links
    assert not [link for page, link in links if not (page.parent / link).exists()]


def test_the_wheel_holds_the_models_and_the_recipes(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
        capture_output=True,
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)
    script = "import plsdet_torch as p, plsdet_torch.training as t; t.load_recipe('pls'); p.load('pls'); print(p.__file__)"
    assert subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, text=True
    ).startswith(str(tmp_path.resolve()))
