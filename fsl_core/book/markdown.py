"""Source listings and tables, as Markdown that renders here and in Colab."""

import inspect
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..runner.comparison import markdown_text


@dataclass(frozen=True)
class Markdown:
    """Text that a notebook displays as Markdown."""

    text: str

    def _repr_markdown_(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return self.text


def listing(*objects: Any) -> Markdown:
    """Show the package's real source for functions, methods or classes."""
    return Markdown("```python\n" + "\n\n".join(map(_source, objects)) + "```")


def _source(thing: Any) -> str:
    owner = thing.__qualname__.rpartition(".")[0]
    return f"# In class {owner}:\n" * bool(owner) + textwrap.dedent(
        inspect.getsource(thing)
    )


class Code(str):
    """A table's cell that is set as code, so that its quotes stay straight and can be
    copied.
    """


class Formatted(str):
    """A table's cell that is Markdown already, such as a link."""


def _escaped(cell: Any) -> str:
    if isinstance(cell, Code):
        return f"`{cell}`" if cell else ""
    if isinstance(cell, Formatted):
        return cell
    return markdown_text(str(cell))


def table(rows: Sequence[Mapping[str, Any]], note: str = "") -> Markdown:
    """Show rows under the keys of the fullest, with a note below."""
    keys = max((list(row) for row in rows), key=len)
    lines = [
        keys,
        ["---"] * len(keys),
        *([row.get(key, "") for key in keys] for row in rows),
    ]
    body = "\n".join(f"| {' | '.join(map(_escaped, line))} |" for line in lines)
    # A figure stays on one line with its interval, or with its pair.
    body = re.sub(r"(?<=\d) ([±/]) (?=\d)", "\u00a0\\1\u00a0", body)
    return Markdown(f"{body}\n\n*{_escaped(note)}*" if note else body)


def folded(shown: Markdown, title: str = "The table") -> Markdown:
    """Fold something away under a title."""
    return Markdown(
        f"<details><summary>{title}</summary>\n\n{shown.text}\n\n</details>"
    )
