"""Work that Ctrl-C must not leave half done. The interrupt comes once it has ended."""

import _signal  # type: ignore[import-not-found]  # Its wrapper would double the time of a row.
import threading
from collections.abc import Callable
from contextvars import copy_context
from types import FrameType

from deciban.threads import asked_threads


def finish(work: Callable[[], None]) -> None:
    """On a thread of its own, since signal handlers run only on the main one."""
    done, claim, errors = threading.Event(), threading.Lock(), list[BaseException]()

    def run() -> None:
        try:
            if claim.acquire(blocking=False):
                work()
        except BaseException as error:
            errors.append(error)
        finally:
            done.set()

    try:
        threading.Thread(target=copy_context().run, args=[run], name="deciban").start()
        done.wait()
    except BaseException:
        has_begun = not claim.acquire(blocking=False)
        while has_begun and not done.is_set():
            try:  # noqa: SIM105
                done.wait()
            except BaseException:
                pass
        raise
    if errors:
        raise errors[0]


def finish_here(work: Callable[[], None]) -> None:
    """On this thread, starting no other. It holds back only Ctrl-C and SIGTERM."""
    deferred: list[tuple[int, FrameType | None]] = []
    usual, context = {}, copy_context()
    context.run(asked_threads.set, 1)  # `using_threads` is too slow to enter for every single row.
    try:
        try:
            for number in (_signal.SIGINT, _signal.SIGTERM):
                if callable(_signal.getsignal(number)):
                    usual[number] = _signal.signal(number, lambda *signal: deferred.append(signal))
        except ValueError:  # This is not the main thread.
            pass
        context.run(work)
    finally:
        for number, handler in usual.items():
            _signal.signal(number, handler)
        for number, frame in deferred:
            usual[number](number, frame)
