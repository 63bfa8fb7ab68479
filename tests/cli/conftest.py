import io
import json
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

import deciban
from deciban.cli.process import run

EXAMPLES = Path(__file__).parents[2] / "examples"


class Stream(io.TextIOWrapper):
    def __init__(self, content=b"", is_terminal=False):
        super().__init__(io.BytesIO(content), encoding="utf-8", write_through=True)
        self.is_terminal = is_terminal

    def isatty(self):
        return self.is_terminal


class Result(NamedTuple):
    status: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()

    @property
    def lines(self):
        """The output's lines, with single spaces."""
        return [" ".join(line.split()) for line in self.out.splitlines()]

    def json(self):
        return json.loads(self.raw, parse_constant=lambda token: pytest.fail(f"JSON has {token}"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working folder with the examples and a plain model of the play-tennis table."""
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for name in ("FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "dumb")
    deciban.train("play-tennis.csv", plain=True).save("tennis.model")
    return tmp_path


@pytest.fixture
def cli(monkeypatch):
    """Run a command in this process: the words of `line`, and then any others as they are."""

    def call(line, *more, stdin=b"", terminal=False, status=0):
        out, err = Stream(is_terminal=terminal), Stream()
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdin", Stream(stdin, terminal and not stdin))
            patch.setattr(sys, "stdout", out)
            patch.setattr(sys, "stderr", err)
            code = run([*line.split(), *map(str, more)])
        result = Result(code, out.buffer.getvalue(), err.buffer.getvalue().decode())
        assert result.status == status, result.err
        return result

    return call


@pytest.fixture
def refused(cli):
    """The one line of a command's refusal."""

    def call(line, *more, **options):
        result = cli(line, *more, status=2, **options)
        (error,) = [each for each in result.err.splitlines() if not each.startswith("Note: ")]
        assert error.startswith("Error: ") and not result.raw
        return error

    return call


@pytest.fixture
def spam_model():
    source = deciban.labelled({"ham": "mail/ham.mbox", "spam": "mail/spam.mbox"})
    deciban.train(source, plain=True).save("spam.model")
