"""Splits a log into lines, without what loggers and launchers put in front of each."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

_LONGEST = 4_000
_PROCESS = re.compile(
    r"\[(?:rank|default)\d+\]:?|\[\d+,\d+\]<std(?:err|out)>:|\([^()]{0,80}\bpid=\d+[^()]{0,80}\)"
    r"|\d+:(?= |$)|[\w.-]+[-_]\d+ +\|(?= |$)"
)
_STAMP = re.compile(
    r"(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )?\d\d:\d\d:\d\d(?:[.,]\d+)?"
    r"(?:Z|[+-]\d\d:?\d\d)?(?: [-|](?= ))?"
    r"|\[[^\[\]]{0,40}\d\d:\d\d:\d\d[^\[\]]{0,60}\](?:\[[\w.]+\])*(?: -(?= ))?"
    r"|\[?(?:DEBUG|INFO|WARNING|ERROR|CRITICAL|stderr|stdout)\]?(?: +[-|](?= )|:(?:[\w.]+:)?|(?= ))"
)
# A traceback inside a JSON string, or pasted into a field that has one line.
_FOLDED = re.compile(r'(?<=\S)\s+(?=File "[^"]+", line \d|\w+Error: )')
_FOLDED_SOURCE = re.compile(r'(File "[^"]+", line \d+, in \S+) +(?=\S)')


class Line(NamedTuple):
    """`process` tells apart the lines of processes that write to one log."""

    process: str
    text: str


def lines_of(text: str) -> Iterator[Line]:
    for line in re.split(r"\r*\n|\r", text):
        for part in _unfolded(line):
            yield _without_prefixes(part[:_LONGEST].rstrip())


def _unfolded(line: str) -> list[str]:
    if '\\n  File \\"' in line:
        escapes = {"n": "\n", '"': '"', "\\": "\\"}
        return re.sub(r'\\([n"\\])', lambda match: escapes[match[1]], line).split("\n")
    if 'File "' in line and "Error: " in line and ", line " in line:
        return _FOLDED_SOURCE.sub("\\1\n    ", _FOLDED.sub("\n  ", line)).split("\n")
    return [line]


def _without_prefixes(line: str) -> Line:
    process = ""
    while True:
        bare = line.lstrip()
        if match := _PROCESS.match(bare):
            process += match[0]
        elif not (match := _STAMP.match(bare)):
            return Line(process, line)
        line = bare[match.end() :].removeprefix(" ")
