"""Builds the searchable site of the manual and the reference into the folder that it is given.

It fails if a public name has no description, or if a link is broken.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from reference import entries_in, faults_of, pages_of

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
LINK = re.compile(r"\[([^]\n]+)\]\((\.\./(?!\w+\.md)[^)]+)\)")


def write_reference(folder: Path, scratch: Path) -> list[dict[str, str] | str]:
    """Gives its pages for the navigation."""
    headers = " ".join(f'"{path}"' for path in ROOT.glob("*/include"))
    settings = f'{(HERE / "Doxyfile").read_text()}INPUT = {headers}\nOUTPUT_DIRECTORY = "{scratch}"'
    subprocess.run(["doxygen", "-"], input=settings, text=True, check=True)
    index = (HERE / "index.md").read_text()
    explained = set(re.findall(r"`(\w+)`", " ".join(re.findall(r"(?m)^\|[^|]*", index))))
    entries = entries_in(scratch / "xml", explained)
    if faults := faults_of(entries, explained):
        sys.exit("\n".join(faults))
    (folder / "reference").mkdir()
    (folder / "reference/index.md").write_text(index)
    listed: list[dict[str, str] | str] = ["reference/index.md"]
    for header, text in pages_of(entries).items():
        short = header.removeprefix("cube/")
        page = f"reference/{short.replace('/', '-').removesuffix('.hpp')}.md"
        (folder / page).write_text(text)
        listed.append({short: page})
    return listed


def copy_manual(folder: Path) -> list[dict[str, str]]:
    """Gives its pages as the README lists them. A link into the source becomes its path."""
    shutil.copytree(ROOT / "docs", folder / "docs")
    for name in "README.md", "CHANGELOG.md":
        shutil.copy(ROOT / name, folder)
    for page in folder.glob("docs/*.md"):
        page.write_text(LINK.sub(lambda link: f"`{link[2][3:]}`", page.read_text()))
    rows = re.findall(r"(?m)^\| \[([^]]+)\]\(([^)]+)\)", (ROOT / "README.md").read_text())
    return [{title: page} for title, page in rows]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        pages = scratch / "pages"
        manual, reference = copy_manual(pages), write_reference(pages, scratch)
        settings = {
            "site_name": "cubecpp",
            "docs_dir": str(pages),
            "site_dir": str(Path(sys.argv[1]).resolve()),
            "theme": {"name": "material", "font": False},
            "use_directory_urls": False,
            "plugins": [{"search": {"separator": r"[\s\-,:!=\[\]()\"`/]+"}}],
            "markdown_extensions": ["pymdownx.highlight", "pymdownx.superfences"],
            "nav": ["README.md", {"Manual": manual}, {"Reference": reference}],
        }
        (scratch / "mkdocs.yml").write_text(json.dumps(settings))
        command = [sys.executable, "-m", "mkdocs", "build", "--strict"]
        subprocess.run(command, cwd=scratch, check=True)


if __name__ == "__main__":
    main()
