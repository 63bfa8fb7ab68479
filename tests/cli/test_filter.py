from pathlib import Path

import pytest

from deciban import limits

pytestmark = pytest.mark.usefixtures("spam_model")

MESSAGE = b"Subject: free meeting\r\nTo: me@example.com\r\n\r\nclick \xff\x00 the agenda\r\n"


def verdict(cli, flags="", message=MESSAGE):
    header, _, rest = cli(f"filter spam.model {flags}", stdin=message).raw.partition(b"\n")
    assert rest == message
    return header.decode().removeprefix("X-Deciban: ").split(";")[0]


def test_message_comes_out_byte_for_byte_under_a_verdict(cli):
    assert verdict(cli) == "ham"
    assert verdict(cli, message=Path("mail/new.eml").read_bytes()) == "spam"


def test_forged_verdict_is_dropped(cli):
    forged = cli("filter spam.model", stdin=b"X-Deciban: spam\r\n" + MESSAGE)
    assert forged.raw == cli("filter spam.model", stdin=MESSAGE).raw


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--min-confidence 0.99999", "unsure"),
        ("--min-confidence ham=0.99999", "unsure"),
        ("--min-confidence spam=0.99999", "ham"),
        ("--prior spam=0.999999", "spam"),
        ("--cost spam:ham=1e6", "spam"),
    ],
)
def test_decisions(cli, flags, expected):
    assert verdict(cli, flags) == expected


@pytest.mark.parametrize(
    "line",
    [
        "filter",
        "--bogus filter spam.model",
        "filter spam.model --bogus",
        "filter spam.model --min-confidence junk=0.9",
        "filter nothing.model",
        "filter cut.model",
        "filter tennis.model",
    ],
)
def test_failure_passes_the_message_on(cli, line):
    Path("cut.model").write_bytes(Path("spam.model").read_bytes()[:-9])
    result = cli(line, stdin=MESSAGE, status=75)
    assert result.raw == MESSAGE
    assert result.err.startswith("Error: ") and result.err.count("\n") == 1


def test_message_past_the_limit_comes_out_whole(cli, monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_BYTES", 1 << 20)
    message = MESSAGE + b"word " * (1 << 19)
    result = cli("filter spam.model", stdin=message, status=75)
    assert result.raw == message and "limit" in result.err


def test_fault_of_our_own_passes_the_message_on(cli, monkeypatch):
    monkeypatch.setattr("deciban.cli.commands.filter.message_row", lambda raw: 1 / 0)
    assert cli("filter spam.model", stdin=MESSAGE, status=75).raw == MESSAGE
