"""Parsing many messages side by side. The parser is Python, so that takes processes."""

import pickle
import sys
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import chain, islice
from subprocess import PIPE, Popen
from typing import Any

from deciban.errors import DecibanError
from deciban.io.mail.message import message_row
from deciban.threads import grouped, in_order, thread_count

Parsed = dict[str, str] | DecibanError

_ALONE = 200  # So many messages take about as long as the start of a process.
_GROUP_MESSAGES, _GROUP_BYTES = 100, 2 << 20
_MOST_PROCESSES = 8
# multiprocessing would run the user's script again, or fork a process that has threads.
# loky takes twice as long over 600 messages.
_WORKER = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer);"
    f"from {__name__} import work; work()"
)


def parsed(
    messages: Iterable[tuple[str, bytes]], columns: Collection[str] = (), kept: Collection[str] = ()
) -> Iterator[tuple[str, Parsed]]:
    """For each place and message, that place and its `message_row`, or why there is none."""
    rest, parse_one = iter(messages), partial(_parsed, columns, kept)
    yield from map(parse_one, islice(rest, _ALONE if thread_count() > 1 else None))
    of_thread = threading.local()
    with ExitStack() as processes:

        def parse(group: list[tuple[str, bytes]]) -> list[tuple[str, Parsed]]:
            try:
                if not hasattr(of_thread, "worker"):
                    of_thread.worker = _start(processes)
                _send((parse_one, group), of_thread.worker.stdin)
                return pickle.load(of_thread.worker.stdout)
            except (OSError, EOFError, pickle.UnpicklingError) as error:
                raise DecibanError(
                    "A process that parses mail failed. With --threads 1, none is started."
                ) from error

        groups = grouped(rest, lambda message: len(message[1]), _GROUP_MESSAGES, _GROUP_BYTES)
        with closing(in_order(parse, groups, _MOST_PROCESSES)) as results:  # type: ignore[type-var]
            yield from chain.from_iterable(results)


def work() -> None:
    """Parse the groups on standard input until it ends."""
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        while True:
            _send(list(map(*pickle.load(sys.stdin.buffer))), sys.stdout.buffer)


def _start(processes: ExitStack) -> Popen[bytes]:
    command = [sys.executable, "-P", "-c", _WORKER]
    worker = processes.enter_context(Popen(command, stdin=PIPE, stdout=PIPE))
    processes.callback(worker.kill)
    _send(sys.path, worker.stdin)
    return worker


def _send(value: object, pipe: Any) -> None:
    pipe.write(pickle.dumps(value))
    pipe.flush()


def _parsed(
    columns: Collection[str], kept: Collection[str], message: tuple[str, bytes]
) -> tuple[str, Parsed]:
    try:
        return message[0], message_row(message[1], columns, kept)
    except DecibanError as error:
        return message[0], DecibanError(f"{message[0]}: {error}")
