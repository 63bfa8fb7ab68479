"""Parsing many messages side by side. The parser is Python, so that takes processes."""

import pickle
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import islice
from typing import Any

from deciban.errors import DecibanError
from deciban.io.mail.message import message_row
from deciban.threads import in_order, thread_count

Parsed = dict[str, str] | DecibanError

_ALONE = 200  # So many messages take about as long as the start of a process.
_GROUP_MESSAGES, _GROUP_BYTES = 100, 2 << 20
_MOST_PROCESSES = 8
# multiprocessing would run the user's script again, or fork a process that has threads.
_WORKER = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer);"
    f"from {__name__} import work; work()"
)


def parsed(messages: Iterable[tuple[str, bytes]]) -> Iterator[tuple[str, Parsed]]:
    """For each place and message, that place and the row, or why there is none."""
    rest = iter(messages)
    yield from map(_parsed, islice(rest, _ALONE if thread_count() > 1 else None))
    of_thread = threading.local()
    with ExitStack() as processes:

        def parse(group: list[tuple[str, bytes]]) -> list[tuple[str, Parsed]]:
            try:
                if not hasattr(of_thread, "worker"):
                    of_thread.worker = _start(processes)
                _send(group, of_thread.worker.stdin)
                return pickle.load(of_thread.worker.stdout)
            except (OSError, EOFError, pickle.UnpicklingError) as error:
                raise DecibanError(
                    "A process that parses mail failed. With --threads 1, none is started."
                ) from error

        with closing(in_order(parse, _groups(rest), _MOST_PROCESSES)) as groups:  # type: ignore[type-var]
            for group in groups:
                yield from group


def work() -> None:
    """Parse the groups on standard input until it ends."""
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        while True:
            _send(list(map(_parsed, pickle.load(sys.stdin.buffer))), sys.stdout.buffer)


def _start(processes: ExitStack) -> "subprocess.Popen[bytes]":
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    worker = processes.enter_context(
        subprocess.Popen([sys.executable, "-P", "-c", _WORKER], **pipes)
    )
    processes.callback(worker.kill)
    _send(sys.path, worker.stdin)
    return worker


def _send(value: object, pipe: Any) -> None:
    pipe.write(pickle.dumps(value))
    pipe.flush()


def _parsed(message: tuple[str, bytes]) -> tuple[str, Parsed]:
    try:
        return message[0], message_row(message[1])
    except DecibanError as error:
        return message[0], DecibanError(f"{message[0]}: {error}")


def _groups(messages: Iterator[tuple[str, bytes]]) -> Iterator[list[tuple[str, bytes]]]:
    group, size = [], 0
    for message in messages:
        group.append(message)
        if (size := size + len(message[1])) > _GROUP_BYTES or len(group) == _GROUP_MESSAGES:
            yield group
            group, size = [], 0
    if group:
        yield group
