"""Turns Doxygen's XML of the public headers into a page of Markdown for each header."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

# These need no words beyond their class's.
SELF_EVIDENT = re.compile(r"~.*|operator(=|==|<=>)")
CALL_SITE = re.compile(r",? *(detail::)?Where \w* *= *(detail::)?Where::current\(\)")


@dataclass
class Entry:
    """A name, with all its overloads in one header."""

    name: str
    header: str
    line: int
    needs_words: bool
    signatures: list[str] = field(default_factory=list)
    # Those that follow each signature, by its number.
    paragraphs: dict[int, list[str]] = field(default_factory=dict)


def text_of(node: Element | None) -> str:
    return " ".join("".join(node.itertext()).split()) if node is not None else ""


def prose_of(node: Element) -> str:
    if node.tag == "computeroutput":
        return f"`{text_of(node)}`"
    if node.tag == "verbatim":
        return f"\n\n```cpp\n{node.text}\n```\n\n"
    parts = [node.text or ""]
    for child in node:
        parts += [prose_of(child), child.tail or ""]
    return "".join(parts)


def paragraphs_of(node: Element) -> list[str]:
    found = [*node.findall("briefdescription/para"), *node.findall("detaileddescription/para")]
    return [prose_of(paragraph).strip() for paragraph in found]


def signature_of(node: Element, name: str) -> str:
    kind = node.get("kind", "")
    if kind in ("class", "struct", "concept"):
        text = f"{kind} {name}"
    elif kind == "enum":
        text = f"enum class {name} {{ {', '.join(map(text_of, node.findall('enumvalue/name')))} }}"
    elif kind == "define":
        given = ", ".join(map(text_of, node.findall("param")))
        text = f"{name}({given})" if node.find("param") is not None else name
    elif kind == "typedef":
        meaning = text_of(node.find("type"))
        text = f"using {name} = {'…' if 'detail::' in meaning else meaning}"
    else:
        start = "static " * (node.get("static") == "yes") + text_of(node.find("type"))
        value = text_of(node.find("initializer"))
        is_shown = len(value) < 40 and "detail::" not in value
        text = f"{start} {name}{text_of(node.find('argsstring'))} {value * is_shown}"
    parameters = [
        f"{text_of(each.find('type'))} {text_of(each.find('declname'))}".strip()
        for each in node.findall("templateparamlist/param")
    ]
    lead = f"template <{', '.join(parameters)}>\n" if parameters else ""
    text = re.sub(r"< | >| (?=&)", lambda found: found[0].strip(), lead + text.strip())
    return re.sub(r"&(?=\w)", "& ", CALL_SITE.sub("", text))


def declarations(compound: Element) -> Iterator[tuple[str, Element]]:
    """The public ones, with their names within namespace cube."""
    kind = compound.get("kind")
    scope = text_of(compound.find("compoundname")).partition("<")[0]
    is_ours = kind == "file" or re.match(r"cube\b(?!.*::(detail|Parameter)\b)", scope)
    if not is_ours or compound.get("prot", "public") != "public":
        return
    scope = "" if kind == "file" else scope.removeprefix("cube").removeprefix("::")
    if kind not in ("file", "namespace"):
        yield scope, compound
    for member in compound.findall("sectiondef/memberdef[@prot='public']"):
        name = text_of(member.find("name"))
        is_hidden = member.get("kind") == "friend" or name.startswith("CUBE_DETAIL")
        is_macro = member.get("kind") == "define"
        is_deleted = text_of(member.find("argsstring")).endswith("=delete")
        if not is_hidden and not is_deleted and is_macro == (kind == "file"):
            yield f"{scope}::{name}".removeprefix("::"), member


def unexplained(signature: str, explained: set[str]) -> list[str]:
    return sorted(set(re.findall(r"detail::(\w+)", signature)) - explained)


def entries_in(folder: Path, explained: set[str]) -> list[Entry]:
    """Without what is marked "Internal.", and constructors that only the library can call."""
    entries: dict[tuple[str, str], Entry] = {}
    for path in sorted(folder.glob("*.xml")):
        for compound in ElementTree.parse(path).findall("compounddef"):
            for name, node in declarations(compound):
                place = node.findall("location")[0].attrib
                header = place["file"].rpartition("include/")[2]
                *owner, own = name.split("::")
                signature, is_constructor = signature_of(node, own), owner[-1:] == [own]
                if paragraphs_of(node) == ["Internal."]:
                    continue
                if is_constructor and unexplained(signature, explained):
                    continue
                is_evident = is_constructor or SELF_EVIDENT.fullmatch(own)
                made = Entry(name, header, int(place["line"]), not is_evident)
                entry = entries.setdefault((header, name), made)
                entry.signatures.append(signature)
                words = paragraphs_of(node)
                for value in node.findall("enumvalue"):
                    label = text_of(value.find("name"))
                    words += [f"`{label}`: {p}" for p in paragraphs_of(value)]
                if words:
                    entry.paragraphs[len(entry.signatures) - 1] = words
    return sorted(entries.values(), key=lambda entry: (entry.header, entry.line))


def faults_of(entries: list[Entry], explained: set[str]) -> list[str]:
    """Names without a description, and internal types that the index does not explain."""
    described = {entry.name for entry in entries if entry.paragraphs}
    faults = []
    for entry in entries:
        where = f"{entry.header}:{entry.line}: {entry.name}"
        if entry.needs_words and entry.name not in described:
            faults.append(f"{where} has no description")
        shown = unexplained(" ".join(entry.signatures), explained)
        faults += [f"{where} shows detail::{name}" for name in shown]
    return faults


def pages_of(entries: list[Entry]) -> dict[str, str]:
    """By header."""
    pages: dict[str, str] = defaultdict(str)
    for entry in entries:
        level = "###" if "::" in entry.name else "##"
        pages[entry.header] += f"{level} `{entry.name}`\n\n"
        # An overload without a description goes with the one before it.
        starts = [0, *list(entry.paragraphs)[1:]]
        descriptions = list(entry.paragraphs.values()) or [[]]
        for start, end, words in zip(starts, [*starts[1:], None], descriptions, strict=True):
            lines = "\n".join(entry.signatures[start:end]).replace("detail::", "").splitlines()
            code = "\n".join(textwrap.fill(line, 78, subsequent_indent="    ") for line in lines)
            pages[entry.header] += "\n\n".join([f"```cpp\n{code}\n```", *words, ""])
    return {header: f"# `{header}`\n\n{text}" for header, text in pages.items()}
