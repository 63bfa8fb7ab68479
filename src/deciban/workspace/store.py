"""The example store of a filter: its messages, and the model that was last saved, in SQLite.

Changes are numbered. The saved model is that of one number, and a reader brings it up to date from
the examples that were added or removed since. docs/spam-filter.md describes the format, in which
an example is called a lesson.
"""

import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from deciban import limits
from deciban.atomic import give_to_owner, locked, refuse_read_only, sync_folder
from deciban.errors import DecibanError, quoted
from deciban.io.mail.identity import Identity

FORMAT_VERSION = 1
FILE_NAME = "filter.sqlite"

Outcome = Literal["new", "moved", "known", "forgotten", "unknown"]
MessageRow = dict[str, str]

_APPLICATION = int.from_bytes(b"dcbn")
_SECONDS_TO_WAIT = 60
_TABLES = (
    """CREATE TABLE state (changes INTEGER, saved INTEGER, tuned INTEGER, purged INTEGER,
                           tuned_rows INTEGER, tuned_fewest INTEGER, must_purge INTEGER)""",
    "INSERT INTO state VALUES (0, 0, 0, 0, 0, 0, 0)",
    "CREATE TABLE model (content BLOB)",
    "CREATE TABLE classes (label TEXT PRIMARY KEY, messages INTEGER NOT NULL)",
    """CREATE TABLE lessons (added INTEGER PRIMARY KEY, removed INTEGER, label TEXT NOT NULL,
                             content BLOB NOT NULL)""",
    "CREATE INDEX removals ON lessons (removed, label)",
    """CREATE TABLE known (lesson INTEGER PRIMARY KEY, label TEXT NOT NULL, digest BLOB NOT NULL,
                           marks BLOB NOT NULL)""",
    "CREATE INDEX digests ON known (digest)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_KEPT_CHARACTERS = {"subject": 1000, "headers": 16_000, "body": limits.TAUGHT_CHARACTERS}


class State(NamedTuple):
    changes: int
    """How many there have been."""
    saved: int
    """The change up to which the saved model has learned; 0 without a model."""
    tuned: int
    """The change at which its plan was tuned."""
    purged: int
    """The examples that were removed up to this change are gone."""
    tuned_rows: int
    tuned_fewest: int
    """The messages that it was tuned on, and those of the smallest class."""
    must_purge: int
    """The last change that forgot a message, whose words are then not to be kept."""


class ExampleStore(ExitStack):
    """One connection, for one thread at a time. Any number of processes may have one."""

    def __init__(self, folder: str | os.PathLike[str], *, create: bool = False) -> None:
        super().__init__()
        self.folder = Path(folder).absolute()
        self._name = name = os.fspath(folder)
        self._path = path = self.folder / FILE_NAME
        try:
            if create and not path.exists():
                _make_private(path, name)
            elif not self.folder.exists():
                raise DecibanError(f"There is no folder {quoted(name, 200)}.")
            elif not path.exists():
                raise DecibanError(f"{name} is a folder, but not one that deciban teach made.")
            self._file = path.stat()
        except OSError as error:
            raise DecibanError(f"Cannot use {name}: {error.strerror}.") from error
        with self._explained():
            self._database = sqlite3.connect(
                f"{path.as_uri()}?mode=rw",
                timeout=_SECONDS_TO_WAIT,
                isolation_level=None,
                check_same_thread=False,
                uri=True,
            )
            self.callback(self._database.close)
            self._run = self._database.execute
            self._run("PRAGMA secure_delete = ON")
            self._run("PRAGMA journal_size_limit = 0")
            if create and self._version() == (0, 0):
                self._create()
            application, version = self._version()
        if application != _APPLICATION:
            raise DecibanError(f"{path} is not the record of a filter.")
        if version != FORMAT_VERSION:
            raise DecibanError(
                f"{name} has the folder format {version}, which this deciban does not know. "
                "Upgrade deciban."
            )

    def is_replaced(self) -> bool:
        """Whether the folder was removed or restored, so that no one else would see a change."""
        try:
            return not os.path.samestat(self._file, self._path.stat())
        except OSError:
            return True

    @contextmanager
    def transaction(self, *, writes: bool = False) -> Iterator[None]:
        """Everything that is read in the block is of one moment."""
        if writes:
            refuse_read_only(self._path)
        with self._explained(), self._database:
            self._run("BEGIN IMMEDIATE" if writes else "BEGIN")
            yield

    def alone(self) -> AbstractContextManager[object]:
        """Keep others who would tune or save waiting."""
        return locked(self._path)

    def state(self) -> State:
        with self._explained():
            return State(*self._run("SELECT * FROM state").fetchall()[0])

    def sizes(self) -> dict[str, int]:
        """How many messages each class has."""
        with self._explained():
            return dict(self._run("SELECT * FROM classes WHERE messages ORDER BY 1"))

    def saved_model(self) -> bytes:
        content: bytes = self._run("SELECT content FROM model").fetchall()[0][0]
        return content

    def added_since(self, change: int) -> Iterator[MessageRow]:
        """Those that still hold, each with its `label`."""
        return self._rows("added > ? AND +removed IS NULL", change)

    def removed_since(self, change: int) -> Iterator[MessageRow]:
        """Of those that held at that change."""
        return self._rows("removed > ?1 AND +added <= ?1", change)

    def teach(
        self, messages: Iterable[tuple[Identity, MessageRow]], label: str | None
    ) -> list[Outcome]:
        """Say that they are of a class, or with None of none. All are on disk when it returns."""
        with self.transaction(writes=True):
            self._changes = self.state().changes
            label = label and self._as_spelt(label)
            outcomes = [self._teach(identity, row, label) for identity, row in messages]
            if label and {"new", "moved"} & set(outcomes):
                self._keep_recent(label)
            if "forgotten" in outcomes:
                self._run("UPDATE state SET must_purge = ?", [self._changes])
            self._run("UPDATE state SET changes = ?1 WHERE changes < ?1", [self._changes])
        return outcomes

    def save(self, content: bytes | None, state: State) -> None:
        """Keep a model of the examples up to `state.changes`, and drop those removed by then."""
        with self.transaction(writes=True):
            self._run("DELETE FROM model")
            if content is not None:
                self._run("INSERT INTO model VALUES (?)", [content])
            self._run("DELETE FROM lessons WHERE removed <= ?", [state.changes])
            self._run(
                "UPDATE state SET (saved, tuned, purged, tuned_rows, tuned_fewest) = (?,?,?,?,?)",
                [state.saved, state.tuned, state.changes, state.tuned_rows, state.tuned_fewest],
            )
        with self._explained():  # What was deleted is still in the log.
            self._run("PRAGMA wal_checkpoint(TRUNCATE)")

    def _teach(self, identity: Identity, row: MessageRow, label: str | None) -> Outcome:
        known = self._known(identity)
        if not known and identity.former and (known := self._known(identity.former)):
            known = (*known[:2], identity.marks)
        example, before, marks = known or (None, None, identity.marks)
        if before == label:
            return "known" if label else "unknown"
        content = None
        if example is not None:
            self._run("DELETE FROM known WHERE lesson = ?", [example])
            content = self._remove(example)  # A move takes the very same words along.
        if label is None:
            return "forgotten"
        kept = {name: row[name][:most] for name, most in _KEPT_CHARACTERS.items()}
        added = self._changes = self._changes + 1
        content = content or zlib.compress(msgspec.json.encode(kept), 3)
        self._run("INSERT INTO lessons VALUES (?, NULL, ?, ?)", [added, label, content])
        self._run("INSERT INTO known VALUES (?, ?, ?, ?)", [added, label, identity.digest, marks])
        self._run("INSERT OR IGNORE INTO classes VALUES (?, 0)", [label])
        self._run("UPDATE classes SET messages = messages + 1 WHERE label = ?", [label])
        return "new" if example is None else "moved"

    def _known(self, identity: Identity) -> tuple[int, str, bytes] | None:
        query = "SELECT lesson, label, marks FROM known WHERE digest = ? ORDER BY marks != ?, 1"
        alike = self._run(query, [identity.digest, identity.marks]).fetchall()
        return next((known for known in alike if identity.agrees(known[2])), None)

    def _remove(self, example: int) -> bytes | None:
        """Its content, unless it had left the recent ones already."""
        self._changes += 1
        query = "SELECT label, content FROM lessons WHERE added = ? AND removed IS NULL"
        for label, content in self._run(query, [example]).fetchall():
            self._run("UPDATE lessons SET removed = ? WHERE added = ?", [self._changes, example])
            self._run("UPDATE classes SET messages = messages - 1 WHERE label = ?", [label])
            return bytes(content)
        return None

    def _keep_recent(self, label: str) -> None:
        """Older ones stay known, or each run over a large mailbox would teach them anew."""
        if (excess := self.sizes()[label] - limits.TAUGHT_MESSAGES) <= 0:
            return
        oldest = "SELECT added FROM lessons WHERE removed IS NULL AND label = ? ORDER BY 1 LIMIT ?"
        for (example,) in self._run(oldest, [label, excess]).fetchall():
            self._remove(example)
        self._run(
            "DELETE FROM known WHERE lesson <= ? AND NOT EXISTS "
            "(SELECT 1 FROM lessons WHERE added = lesson AND removed IS NULL)",
            [self._changes - limits.REMEMBERED_CHANGES],
        )

    def _as_spelt(self, label: str) -> str:
        """ "Spam" is no new class beside "spam"."""
        spellings = {name.casefold(): name for name in self.sizes()}
        if label.casefold() not in spellings and len(spellings) >= limits.TAUGHT_CLASSES:
            raise DecibanError(
                f"{quoted(label)} is past a filter's limit of {limits.TAUGHT_CLASSES} classes."
            )
        return spellings.get(label.casefold(), label)

    def _rows(self, condition: str, change: int) -> Iterator[MessageRow]:
        query = f"SELECT label, content FROM lessons WHERE {condition} ORDER BY added"
        for label, content in self._run(query, [change]):
            yield msgspec.json.decode(zlib.decompress(content), type=MessageRow) | {"label": label}

    def _version(self) -> tuple[int, ...]:
        query = "SELECT * FROM pragma_application_id, pragma_user_version"
        return tuple(self._run(query).fetchall()[0])

    def _create(self) -> None:
        with self.alone():  # SQLite does not wait to change the journal's mode.
            if self._version() == (0, 0):
                self._run("PRAGMA auto_vacuum = FULL")
                self._run("PRAGMA journal_mode = WAL")
                with self.transaction(writes=True):
                    for statement in _TABLES:
                        self._run(statement)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, zlib.error, msgspec.DecodeError) as error:
            raise DecibanError(f"Cannot use the filter in {self._name}: {error}.") from error


def _make_private(path: Path, name: str) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    if any(FILE_NAME not in entry.name for entry in path.parent.iterdir()):
        raise DecibanError(f"{name} holds other files. Name a new or empty folder for the filter.")
    path.parent.chmod(0o700)
    path.touch(0o600)
    give_to_owner(path, path.parent)
    sync_folder(path.parent)
    sync_folder(path.parent.parent)
