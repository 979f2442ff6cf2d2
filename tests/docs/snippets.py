"""Compiles the C++ of the README and the manual, and runs those pages that are a program.

Arguments: the source folder, the build folder, CMake and the compiler. The compiler sees only the
installed library.

A fragment's free names are declared in given.cpp. A program must print the page's text blocks, in
which an ellipsis stands for anything.
"""

import re
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

BLOCK = re.compile(r"(?ms)^#+ (?P<heading>[^\n]+)|^ *```(?P<kind>\w*)\n(?P<body>.*?)^ *```")
LINK = re.compile(r"\]\((?!https:)([^)#]*)#?([^)]*)\)")
DECLARATION = re.compile(
    r"(//.*\n)*(#include|using|template|class|struct|enum|void|int main|Var<\w+> \w+\(.*\) \{)"
)


@dataclass
class Snippet:
    heading: str
    declarations: str
    statements: str


def anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def snippets_of(page: Path) -> list[Snippet]:
    """Paragraphs that declare something are told from statements, with the page's lines kept."""
    text, heading, found = page.read_text(), "", []
    for block in BLOCK.finditer(text):
        heading = block["heading"] or heading
        if block["kind"] != "cpp":
            continue
        snippet = Snippet(heading, "", "")
        line = text.count("\n", 0, block.start("body")) + 1
        for paragraph in re.split(r"\n\n(?=\S)", textwrap.dedent(block["body"])):
            lined = f'#line {line} "{page}"\n{paragraph}\n'
            line += paragraph.count("\n") + 2
            if DECLARATION.match(paragraph):
                snippet.declarations += lined
            else:
                snippet.statements += lined
        found.append(snippet)
    return found


def as_program(snippets: list[Snippet]) -> str:
    statements = "".join(each.statements for each in snippets)
    declarations = "".join(each.declarations for each in snippets)
    return declarations + (f"int main() {{\n{statements}}}\n" if statements else "")


def as_fragment(page: Path, snippet: Snippet, number: int) -> str:
    if "struct cube::" in snippet.declarations:
        return snippet.declarations
    scope = f"{page.stem}_md::in_{anchor(snippet.heading).replace('-', '_')}"
    function = f"void snippet_{number}() {{\n{snippet.statements}}}"
    return f"namespace {scope} {{\n{snippet.declarations}{function}\n}}\n"


def check_output(page: Path, output: str) -> None:
    blocks = BLOCK.finditer(page.read_text())
    wanted = "".join(block["body"] for block in blocks if block["kind"] == "text")
    assert re.fullmatch(".*".join(map(re.escape, wanted.split("…"))), output), (page, output)


def check_links(page: Path) -> None:
    for path, part in LINK.findall(re.sub(r"(?s)```.*?```", "", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), (page, path)
        if part:
            headings = (block["heading"] or "" for block in BLOCK.finditer(target.read_text()))
            assert part in map(anchor, headings), (page, path, part)


def install(cmake: str, build: str, prefix: Path) -> Path:
    """Gives the installed libcube."""
    subprocess.run([cmake, "--install", build, "--prefix", prefix], check=True, capture_output=True)
    return next(prefix.rglob("libcube.so"))


def main() -> None:
    root = Path(sys.argv[1])
    build, cmake, cxx = sys.argv[2:]
    fragments = [f'#include "{Path(__file__).with_name("given.cpp")}"\n']
    programs = 0
    with tempfile.TemporaryDirectory() as folder:
        library = install(cmake, build, Path(folder))
        compiler = [cxx, "-std=c++20", f"-I{folder}/include"]
        source, program = Path(folder, "page.cpp"), Path(folder, "page")
        for page in [root / "README.md", *sorted(root.glob("docs/*.md"))]:
            check_links(page)
            snippets = snippets_of(page)
            if snippets and "<cube/cube.hpp>" in snippets[0].declarations:
                source.write_text(as_program(snippets))
                linking = [str(library), f"-Wl,-rpath,{library.parent}", "-o", str(program)]
                subprocess.run([*compiler, str(source), *linking], check=True)
                check_output(page, subprocess.check_output([program], text=True))
                programs += 1
            else:
                fragments += [as_fragment(page, each, i) for i, each in enumerate(snippets)]
        source.write_text("".join(fragments))
        subprocess.run([*compiler, "-fsyntax-only", str(source)], check=True)
    assert programs >= 2 and len(fragments) > 10
    print(f"{programs} programs have run, and {len(fragments) - 1} fragments compile")


if __name__ == "__main__":
    main()
