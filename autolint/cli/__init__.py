"""The `autolint` command."""

from __future__ import annotations

import contextlib
import gc
import os
import signal
import sys
from collections.abc import Iterator, Sequence

from autolint.runtime import collector

_INTERRUPTED = 130
_PIPE_CLOSED = 141
_SIGNALLED = 128


class _Terminated(BaseException):
    """A signal to end, which is heeded as Ctrl-C is: no draft and no worker is left behind."""

    def __init__(self, number: int) -> None:
        self.number = number


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and give its exit status. Whatever happens, no traceback is shown."""
    try:
        with collector.rare(), _orderly_termination():
            status = _run(arguments)
            if arguments is None:
                gc.freeze()  # the process is about to end, and need not sweep its trees first
        return status
    except _Terminated as request:
        return _SIGNALLED + request.number
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return _PIPE_CLOSED


def _run(arguments: Sequence[str] | None) -> int:
    # Imported here, so that Ctrl-C is as quiet during start-up as after it.
    from autolint.cli.commands import dispatch
    from autolint.cli.streams import TROUBLE, UsageError, complain
    from autolint.config.settings import SettingsError
    from autolint.diagnostics.baseline import BaselineError
    from autolint.diagnostics.errors import describe_internal_error, describe_os_error

    try:
        status = dispatch(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        raise
    except (UsageError, SettingsError, BaselineError) as error:
        complain(str(error))
    except OSError as error:
        cause = describe_os_error(error)
        complain(f"{error.filename}: {cause}" if error.filename else cause)
        try:
            sys.stdout.flush()
        except OSError:
            _discard_output()
    except Exception as error:
        complain(describe_internal_error(error))
    return TROUBLE


@contextlib.contextmanager
def _orderly_termination() -> Iterator[None]:
    received: list[int] = []

    def terminate(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    ending = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
    taken = []
    with contextlib.suppress(ValueError):  # only the main thread may
        for each in ending:
            if signal.getsignal(each) == signal.SIG_DFL:  # not under `nohup`
                signal.signal(each, terminate)
                taken.append(each)
    try:
        yield
    except KeyboardInterrupt:
        if received:
            raise _Terminated(received[0]) from None
        raise
    finally:
        for each in taken:
            signal.signal(each, signal.SIG_DFL)


def _discard_output() -> None:
    """Or Python would complain at exit that it cannot flush what is left."""
    with open(os.devnull, "w") as nowhere:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError):
                os.dup2(nowhere.fileno(), stream.fileno())
