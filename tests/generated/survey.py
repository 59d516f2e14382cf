"""Sum up many verdicts."""

from collections import Counter, defaultdict

from tests.generated.shrinking import shrink
from tests.generated.verdicts import (
    CRASH,
    DISAGREEMENTS,
    FALSE_ALARM,
    INVALID,
    MISSED,
    OTHER_ERROR,
    judge,
    kind_of,
    torch_error,
)
from tests.linting import lint_text


def minimal(verdict, lint=lint_text):
    """The same disagreement, in a program as small as we can make it."""

    def still_shows(program):
        error = torch_error(program)  # asked first, since most cuts just break the program
        if (error and kind_of(error)) != verdict.kind:
            return False
        return judge(program, lint).signature == verdict.signature

    return judge(shrink(verdict.program, still_shows), lint)


class Survey:
    def __init__(self, verdicts):
        self.verdicts = list(verdicts)
        self.kinds = Counter(verdict.kind for verdict in self.verdicts)
        self.disagreements = Counter(verdict.disagreement for verdict in self.verdicts)
        self.failing = [v for v in self.verdicts if v.kind not in ("", INVALID)]
        self.found = [v for v in self.failing if v.disagreement not in (MISSED, CRASH)]
        self.same_error = [v for v in self.found if v.disagreement != OTHER_ERROR]

    def examples(self):
        """(How many, the shortest) for each sort of disagreement: gravest, then commonest first."""
        groups = defaultdict(list)
        for verdict in self.verdicts:
            if verdict.disagreement:
                groups[verdict.signature].append(verdict)
        ordered = sorted(
            groups.values(), key=lambda g: (DISAGREEMENTS.index(g[0].disagreement), -len(g))
        )
        return [(len(group), min(group, key=lambda v: len(v.program))) for group in ordered]

    def __str__(self):
        found = Counter(verdict.kind for verdict in self.found)
        lines = [
            f"programs: {len(self.verdicts)} ({self.kinds['']} run, {len(self.failing)} raise an "
            f"autograd error, {self.kinds[INVALID]} raise another and are left out)",
            f"internal errors: {self.disagreements[CRASH]}",
            f"said to raise, but run: {self.disagreements[FALSE_ALARM]}",
            f"autograd errors found: {_share(len(self.found), len(self.failing))}",
            *(
                f"  {kind}: {_share(found[kind], total)}"
                for kind, total in Counter(v.kind for v in self.failing).most_common()
            ),
            f"of those, with torch's own error: {_share(len(self.same_error), len(self.found))}",
        ]
        return "\n".join(lines)


def _share(part, whole):
    return f"{part}/{whole} ({part / whole:.1%})" if whole else "0/0"
