"""The code blocks of the Markdown pages. A block's tag says what runs it.

`python`, `sh`: test_docs.py. With `hub` added: hub_session.py. `sh server`, and `console` in the README and the
quick start: test_install.py. `py` holds the reference's signatures, and is not run.
"""

import json
import re
import shlex
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
README, TUTORIAL = ROOT / "README.md", ROOT / "docs/quickstart.md"
NOTEBOOK = ROOT / "examples/fine_tune.ipynb"
PAGES = [README, *sorted(path for part in ("docs/**", "examples", "model_cards") for path in ROOT.glob(f"{part}/*.md"))]
# The recipes' blocks take hours, so only their links are checked.
LINKING = [*PAGES, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("examples/*/README.md"))]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """Those that GitHub gives the headings, where a repeated one is numbered."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    names = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{name}-{index}" if index else name for name, count in names.items() for index in range(count)}


def tagged_blocks(page):
    return re.findall(r"^```([^\n]*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def blocks(page, tag):
    return [code for found, code in tagged_blocks(page) if found == tag]


def notebook_code():
    """The cells of the notebook, less the one that installs."""
    cells = json.loads(NOTEBOOK.read_bytes())["cells"]
    sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    return "\n".join(source for source in sources if "%pip" not in source)


def commands(script):
    """The arguments of each `optimus-hf` command."""
    lines = script.replace("\\\n", " ").splitlines()
    return [shlex.split(line.partition("optimus-hf ")[2]) for line in lines if "optimus-hf " in line]
