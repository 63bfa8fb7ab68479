"""The model that is served, kept up to date while a server runs."""

import logging
import os
import threading
import time
import weakref
from pathlib import Path

from deciban.errors import DecibanError
from deciban.model.files import load
from deciban.predict.option_texts import Texts
from deciban.serving.responder import Responder
from deciban.workspace.store import ExampleStore

_SECONDS_BETWEEN_LOOKS = 0.2

log = logging.getLogger("deciban")


class FileWatcher:
    """A thread loads each new version of the file. One that fails leaves the last in place."""

    def __init__(self, path: str | os.PathLike[str], usual: Texts) -> None:
        self._path, self._usual = Path(path).absolute(), usual  # A link may come to lead elsewhere.
        self._stamp = self._stamped()
        self._loaded = Responder(load(Path(path)), usual)
        self.fault: str | None = None
        """Why the file's present version is not the one in use."""
        self._start()

    @property
    def current(self) -> Responder:
        if not self._thread.is_alive():  # A fork leaves it behind.
            self._start()
        return self._loaded

    def _start(self) -> None:
        self._thread = threading.Thread(target=_watch, args=[weakref.ref(self)], daemon=True)
        self._thread.start()

    def _stamped(self) -> tuple[int, ...] | None:
        try:
            if self._path.is_dir():
                with ExampleStore(self._path) as store:
                    return store.state()
            status = self._path.stat()
        except (OSError, DecibanError):
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def look(self) -> None:
        if (stamp := self._stamped()) == self._stamp:
            return
        self._stamp = stamp
        try:
            self._loaded, self.fault = Responder(load(self._path), self._usual), None
        except Exception as error:
            reason = str(error) if isinstance(error, DecibanError) else repr(error)
            log.warning("The old model goes on. %s", reason)
            self.fault = reason.replace(str(self._path), self._path.name)
        else:
            log.info("Loaded the new model in %s.", self._path)


def _watch(reference: weakref.ref[FileWatcher]) -> None:
    while watcher := reference():
        start = time.monotonic()
        watcher.look()
        del watcher
        # A filter that is taught all the time must not keep the server loading.
        time.sleep(min(max(_SECONDS_BETWEEN_LOOKS, 2 * (time.monotonic() - start)), 1))
