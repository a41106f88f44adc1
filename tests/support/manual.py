"""The manual's pages, and the steps that their fenced blocks ask for."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```\n", re.M | re.S)
_FILE_NAME = re.compile(r"`([\w./-]+\.\w+)`:$")


@dataclass(frozen=True)
class Step:
    """`kind` is "sh" (one command), "python", "write", "append" or "diff". `shown` is the output below it."""

    kind: str
    text: str
    line: int
    file: str | None = None
    shown: str | None = None


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def section(page, title):
    return re.search(rf"^#+ {re.escape(title)}\n(.*?)(?=^#+ |\Z)", text_of(page), re.M | re.S)[1]


def steps(page):
    """A block that fits none of the kinds is an error, so that no example is skipped unseen."""
    text, found, end = text_of(page), [], 0
    for block in FENCE.finditer(text):
        tag, body = block.groups()
        lead_in, end = " ".join(text[end : block.start()].split()), block.end()
        line = text.count("\n", 0, block.start()) + 2
        named = _FILE_NAME.search(lead_in)
        if tag == "text" and not lead_in:
            found[-1] = replace(found[-1], shown=body)
        elif tag == "sh":
            found += [Step("sh", command, line + k) for k, command in enumerate(body.splitlines())]
        elif named and tag in ("python", "toml", "json", "c", "diff"):
            writing = "append" if lead_in.endswith(f"the end of {named[0]}") else "write"
            found.append(Step("diff" if tag == "diff" else writing, body, line, named[1]))
        elif tag == "python":
            found.append(Step("python", body, line))
        else:
            is_diagram = tag == "text" and "▼" in body
            assert is_diagram, f"{page}:{line}: a {tag or 'bare'} block that is no command, file or output"
    return found
