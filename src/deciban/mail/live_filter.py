"""A taught filter in a server's memory, which follows its folder."""

import logging
import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

from deciban.errors import DecibanError
from deciban.io.mail.identity import Identity
from deciban.mail import scores
from deciban.predict.predictor import Predictor
from deciban.workspace import upkeep
from deciban.workspace.store import ExampleStore, Outcome, Row
from deciban.workspace.store_counts import StoreCounts

_FOLLOWED_AT_ONCE = 50  # Changes. After more, the model is read anew beside the one in use.
_SECONDS_FOR_LESSONS = 1.0  # That a message waits for that. For a new tuning, none waits.
_SECONDS_AFTER_FAILURE = 30
_UPKEEP = (
    "import os, sys; sys.path[:] = sys.argv[2:]; hasattr(os, 'nice') and os.nice(10);"
    "from deciban.cli import main; sys.argv[1:] = 'teach', '--', sys.argv[1]; sys.exit(main())"
)

log = logging.getLogger("deciban")


class LiveFilter(ExitStack):
    """Any threads may score and tell."""

    def __init__(self, folder: str, threshold: float) -> None:
        super().__init__()
        self._writer, self._threshold = ExampleStore(folder, create=True), threshold
        self._reader = ExampleStore(folder)
        self._scoring, self._writing = threading.Lock(), threading.Lock()
        self._taught = StoreCounts.read(self._reader)
        self._loader: threading.Thread | None = None
        self._child: subprocess.Popen[bytes] | None = None
        self._not_before = 0.0
        self.callback(lambda: self._reader.close())  # Whichever are in use by then.
        self.callback(lambda: self._writer.close())
        self.callback(self._stop_upkeep)

    @property
    def classes(self) -> list[str]:
        return self._taught.counts.names

    def score(self, cells: Row, *, with_words: bool) -> scores.Score:
        if loader := self._refresh():
            loader.join(_SECONDS_FOR_LESSONS)
        counts = self._taught.counts
        row = scores.tokenised(counts, cells)
        with self._scoring:
            answers = Predictor(counts).answer(row)
        return scores.score(answers, self._threshold, with_words=with_words)

    def tell(self, cells: Row, label: str | None) -> Outcome:
        lesson = Identity.of(cells), cells
        self._reopen_if_replaced()
        with self._writing:
            (outcome,) = self._writer.teach([lesson], label)
            is_first = label and not self._writer.state().saved
        if child := is_first and self.keep_up():
            child.wait()  # The next message gets a score.
        return outcome

    def keep_up(self) -> "subprocess.Popen[bytes] | None":
        """Start what is due in a process of its own, which takes no time from scoring."""
        with self._writing:
            if self._child and self._child.poll() is None:
                return self._child
            if self._child and self._child.returncode:
                log.warning(
                    "Tuning or saving failed. The lessons are kept, and it will be tried again."
                )
                self._not_before = time.monotonic() + _SECONDS_AFTER_FAILURE
            self._child = None
            if time.monotonic() >= self._not_before and upkeep.is_due(self._writer):
                command = [sys.executable, "-P", "-c", _UPKEEP, self._writer.folder, *sys.path]
                self._child = subprocess.Popen(
                    command,  # type: ignore[arg-type]
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    env=os.environ | {"OMP_NUM_THREADS": "1"},
                )
            return self._child

    def tend(self) -> None:
        """For every second or so, that an idle server too is up to date."""
        self._reopen_if_replaced()
        self.keep_up()
        self._refresh()

    def _reopen_if_replaced(self) -> None:
        """While the folder is gone, the model goes on scoring, and no lesson is accepted."""
        with self._writing:
            if not self._writer.is_replaced():
                return
            try:
                writer, reader = (
                    ExampleStore(self._writer.folder),
                    ExampleStore(self._writer.folder),
                )
                taught = StoreCounts.read(reader)
            except DecibanError as error:
                raise DecibanError(f"The filter's folder was replaced. {error}") from error
            with self._scoring:
                for store in (self._writer, self._reader):
                    store.close()
                self._writer, self._reader, self._taught = writer, reader, taught

    def _refresh(self) -> threading.Thread | None:
        """Gives the thread to wait for, where there are lessons that the model in use lacks."""
        with self._scoring:
            taught, state = self._taught, self._reader.state()
            try:
                has_all = state.changes == taught.state.changes or taught.follow(
                    self._reader, _FOLLOWED_AT_ONCE
                )
            except DecibanError as error:
                log.warning("The model is read anew. %s", error)
                taught.state, has_all = taught.state._replace(changes=-1), False
            if has_all and state.tuned == taught.state.tuned:
                return None
            if (
                not (self._loader and self._loader.is_alive())
                and time.monotonic() >= self._not_before
            ):
                self._loader = threading.Thread(target=self._load, daemon=True)
                self._loader.start()
            return self._loader if not has_all or taught.counts.is_undecided else None

    def _load(self) -> None:
        try:
            with ExampleStore(self._reader.folder) as store:
                taught = StoreCounts.read(store)
                taught.follow(store, sys.maxsize)
            self._taught = taught
        except DecibanError as error:
            log.warning("The old model goes on. %s", error)
            self._not_before = time.monotonic() + _SECONDS_AFTER_FAILURE

    def _stop_upkeep(self) -> None:
        if self._child:
            self._child.terminate()  # What it has not committed is done again at the next start.
            self._child.wait()
