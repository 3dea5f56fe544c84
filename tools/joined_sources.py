"""Joins sources into one text for clang-tidy, which spends most of its time on their shared headers."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

MOST_IN_GROUP = 14
# A source that defines macros would change the sources after it.
DEFINES_MACROS = re.compile(r"^#\s*(define|undef)\b", re.MULTILINE)
INCLUDE = re.compile(r"^#include .*", re.MULTILINE)
MADE_MAIN = re.compile(r'^(#include ".*\.moc"|QTEST_\w*MAIN\(.*)$', re.MULTILINE)
UNNAMED_NAMESPACE = re.compile(r"^namespace \{\n(.*?)^\}  // namespace\n", re.MULTILINE | re.DOTALL)
DEFINITION = re.compile(
    r"^(?:\[\[[\w:]+\]\] )?(?:(?:class|struct|enum class|enum|using) (\w+)"
    r"|(?!namespace|template|static_assert|TEST)[A-Za-z][^(){}=;/]*?[ *&](\w+) ?[({=;\[])",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Source:
    path: Path
    command: str

    def own_names(self) -> set[str]:
        """Roughly those that would clash. A clash that is missed only makes its group fail."""
        text = self.path.read_text()
        names = {a or b for body in UNNAMED_NAMESPACE.findall(text) for a, b in DEFINITION.findall(body)}
        return names | ({"main"} if "\nint main(" in text else set())

    def can_join(self) -> bool:
        text = self.path.read_text()
        includes = INCLUDE.findall(text)
        return not DEFINES_MACROS.search(text) and len(includes) == len(set(includes))

    def flags(self) -> list[str]:
        words = shlex.split(self.command.replace("-isystem ", "-isystem"))
        return [word for word in words if word.startswith(("-I", "-isystem", "-D", "-std", "-W"))]


def groups_of(sources: Iterable[Source]) -> list[list[Source]]:
    """Neighbours that read the same large libraries and define different names."""
    families: defaultdict[tuple[bool, ...], list[tuple[list[Source], set[str]]]] = defaultdict(list)
    alone = []
    for source in sorted(sources, key=lambda each: each.path):
        if not source.command or not source.can_join():
            alone.append([source])
            continue
        family = families[
            tuple(mark in source.command for mark in ("-DQT_", "/torch/", "/python3", "/tests/"))
        ]
        names = source.own_names()
        fitting = (group for group in family[-6:] if len(group[0]) < MOST_IN_GROUP and not names & group[1])
        if (group := next(fitting, None)) is None:
            family.append(group := ([], set()))
        group[0].append(source)
        group[1].update(names)
    return [members for family in families.values() for members, _ in family] + alone


class Joined:
    def __init__(self, sources: list[Source]) -> None:
        self.text = ""
        self._first_lines = []
        for source in sources:
            self._first_lines.append((self.text.count("\n") + 1, source.path))
            self.text += MADE_MAIN.sub("", source.path.read_text()) + "\n"
        own_flags = dict.fromkeys(flag for source in sources for flag in source.flags())
        self.flags = [*own_flags, "-fPIC", "-Wno-macro-redefined"]

    def source_at(self, line: int) -> Path:
        return [path for first, path in self._first_lines if first <= line][-1]
