"""Text for people, coloured in a terminal and plain in a pipe, and YAML for programs."""

import re
import shutil
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

import click
import yaml

from klusterlet.api.times import parse_time

COLOURS = {True: "green", False: "red", None: "yellow"}


def printable(text: object) -> str:
    """Text from a cluster must not be able to steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(text))


def table(rows: Sequence[Sequence[str]], colours: Sequence[str | None] = (), *, indent: str = "") -> list[str]:
    """Aligned lines. The first row is the heading; `colours` are for the rest. A terminal clips the last column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    lines = []
    for number, row in enumerate(rows):
        line = indent + printable("  ".join(map(str.ljust, row, widths))).rstrip()
        line = line if len(line) <= room else line[: room - 1] + "…"
        colour = colours[number - 1] if 0 < number <= len(colours) else None
        lines.append(click.style(line, fg=colour, bold=number == 0 or None))
    return lines


def marked(state: bool | None, mark: str, text: str, hang: int = 0) -> str:
    """A coloured word and its text, which in a terminal wraps under itself, `hang` further in."""
    text = printable(text)
    if sys.stdout.isatty():
        import textwrap

        width = max(shutil.get_terminal_size().columns - len(mark) - 1, hang + 30)
        lines = textwrap.wrap(text, width, subsequent_indent=" " * hang, break_on_hyphens=False, break_long_words=False)
        text = ("\n" + " " * (len(mark) + 1)).join(lines)
    return f"{click.style(mark, fg=COLOURS[state], bold=True)} {text}"


def span(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{int(seconds // size)}{unit}"
    return f"{max(int(seconds), 0)}s"


def age(timestamp: str) -> str:
    return span(time.time() - (parse_time(timestamp) or time.time()))


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    # Go's YAML takes more words for numbers and booleans than PyYAML does, such as 1e3, 0o7 and y.
    ambiguous = re.fullmatch(r"[yYnN]|[-+]?[.0-9][\w.+-]*", text)
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, "'" if ambiguous else "|" if "\n" in text else None)


_Dumper.add_representer(str, _text)


def as_yaml(documents: Iterable[Any]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, explicit_start=True, width=2**20)
