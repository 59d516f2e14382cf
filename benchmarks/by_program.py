"""Runs autolint as its command does, and writes the CPU time of each program to a JSON file.

python -m benchmarks.by_program FILE ARGUMENTS...
"""

from __future__ import annotations

import gc
import json
import sys
import time
from collections import defaultdict
from pathlib import Path
from unittest import mock

from autolint import cli
from autolint.runner.tasks import Result, Task
from autolint.runner.worker import Worker


def main(record: Path, arguments: list[str]) -> int:
    seconds: dict[str, float] = defaultdict(float)
    perform = Worker.perform

    def timed(worker: Worker, task: Task) -> Result:
        start = time.process_time()
        result = perform(worker, task)
        seconds[str(task.path)] += time.process_time() - start
        return result

    with mock.patch.object(Worker, "perform", timed):
        status = cli.main(["--jobs", "1", *arguments])
    record.write_text(json.dumps(seconds))
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
