"""The long mode: python -m tests.generated --count 20000"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from tests.generated.programs import distinct_programs
from tests.generated.survey import Survey, minimal
from tests.generated.verdicts import CRASH, FALSE_ALARM, judge


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.generated",
        description="Compare autolint with torch on random training programs. The exit status is "
        "1 after a false alarm or an internal error.",
    )
    parser.add_argument("--count", type=int, default=1000, help="how many programs")
    parser.add_argument("--seed", type=int, default=1, help="the test suite uses 0")
    parser.add_argument("--show", type=int, default=10, help="how many disagreements to shrink")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes")
    options = parser.parse_args()
    if min(options.count, options.jobs) < 1 or options.show < 0:
        parser.error("--count and --jobs must be at least 1, and --show at least 0")

    programs = distinct_programs(options.count, options.seed)
    if options.jobs == 1:
        survey = Survey(map(judge, programs))
    else:
        with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
            survey = Survey(pool.map(judge, programs, chunksize=50))
    print(survey, flush=True)
    for count, verdict in survey.examples()[: options.show]:
        print(f"\n# {count} like this\n{minimal(verdict)}", flush=True)
    return 1 if survey.disagreements[FALSE_ALARM] or survey.disagreements[CRASH] else 0


if __name__ == "__main__":
    sys.exit(main())
