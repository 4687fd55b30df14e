"""What an installed package holds, and what its parts import."""

import ast
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from activeview.cli import COMMANDS

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "activeview"
LAYERS = ["assets", "render", "perception", "osr", "envs", "agents", "analysis", "cli"]


def test_the_wheel_holds_every_file_of_the_package_and_nothing_else(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(PACKAGE, source / "activeview", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    expected = {path.relative_to(source).as_posix() for path in source.glob("*/**/*.*")}
    build = [sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_imports_run_one_way():
    upward = []
    for at, layer in enumerate(LAYERS):
        above = {f"activeview.{name}" for name in LAYERS[at + 1 :]}
        for path in (PACKAGE / layer).rglob("*.py"):
            imports = [n for n in ast.walk(ast.parse(path.read_text())) if hasattr(n, "module")]
            used = {".".join(node.module.split(".")[:2]) for node in imports}
            upward += [(path.name, name) for name in used & above]
    assert not upward


def test_help_imports_nothing_slow():
    commands = [[name] for name in COMMANDS]
    commands += [["osr", name] for name in ("attributes", "train", "evaluate", "explain")]
    code = f"""
import contextlib, sys
from activeview.cli import main
for words in {commands}:
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
slow = {{"torch", "numba", "trimesh", "scipy", "matplotlib"}} & set(sys.modules)
sys.exit(", ".join(slow) or 0)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("usage:") == len(commands)


def test_links_between_the_docs_lead_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {"", *(re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles)}

    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, file, anchor))
    assert not broken
