import json
import mailbox
from pathlib import Path

import pytest

from deciban.cli.process import run

MAIL = Path(__file__).parents[2] / "examples" / "mail"


@pytest.fixture(scope="session")
def mail():
    """The example messages of each class, as bytes."""
    boxes = {name: mailbox.mbox(MAIL / f"{name}.mbox", create=False) for name in ("ham", "spam")}
    messages = {name: [box.get_bytes(key) for key in box.iterkeys()] for name, box in boxes.items()}
    return messages | {"new": (MAIL / "new.eml").read_bytes()}


@pytest.fixture
def teach(tmp_path, monkeypatch, capfd):
    """Teach the folder "filter" some messages by label, or to `forget`. Gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def call(**examples):
        flags = []
        for label, messages in examples.items():
            envelope = b"From a@example.org Thu Jan  1 00:00:00 2026\n"
            Path(f"{label}.mbox").write_bytes(
                b"".join(envelope + one + b"\n\n" for one in messages)
            )
            flags += (
                ["--forget", "forget.mbox"]
                if label == "forget"
                else ["--class", f"{label}={label}.mbox"]
            )
        capfd.readouterr()
        assert run(["teach", "filter", "--json", *flags]) == 0
        return {key: value for key, value in json.loads(capfd.readouterr().out).items() if value}

    return call


@pytest.fixture
def taught(teach, mail):
    teach(ham=mail["ham"], spam=mail["spam"])
    return Path("filter")
