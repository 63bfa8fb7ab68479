import random
import subprocess
import sys
from email import message_from_bytes, policy

import pytest

from deciban.io.mail.verdict import with_verdict

HEADER = b"X-Deciban: spam; probability=0.750000"
MESSAGE = b"Subject: caf\xe9\nTo: a@example.org,\n b@example.org\n\nX-Deciban: quoted\n\0\xff"
ENVELOPE = b"From a@example.org Thu Jan  1 00:00:00 2026\n"


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize("before", [b"", ENVELOPE, b"\xef\xbb\xbf", b" indented\n"])
def test_one_header_is_added_in_the_messages_line_ending(before, newline):
    message = MESSAGE.replace(b"\n", newline)
    assert with_verdict(before + message, "spam", 0.75) == before + HEADER + newline + message


@pytest.mark.parametrize("raw", [b"", b"\nbody", b"no header", b"From x", b"From : a\n\nb"])
def test_odd_messages_stay_whole(raw):
    assert with_verdict(raw, "spam", 0.75) == HEADER + b"\n" + raw


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_forged_headers_are_dropped(newline):
    forged = (
        b"x-DECIBAN: ham\nA: 1\nX-Deciban :\n ham;\n\tmore\nX-Deciban-Note: 2\nX-Deciban: ham\n\nb"
    )
    expected = HEADER + b"\nA: 1\nX-Deciban-Note: 2\n\nb"
    result = with_verdict(forged.replace(b"\n", newline), "spam", 0.75)
    assert result == expected.replace(b"\n", newline)


def test_a_lone_carriage_return_does_not_hide_a_forged_header():
    assert with_verdict(b"A: 1\n\r\nX-Deciban: ham\n\nb", "spam", 0.75).count(b"X-Deciban") == 1


def test_unsure():
    assert with_verdict(MESSAGE, None, 0.5).startswith(b"X-Deciban: unsure; probability=0.500000\n")


@pytest.mark.parametrize(
    ("label", "shown"),
    [
        ("a\r\nBcc: b", "a  Bcc: b"),
        ("нежелательная почта", "нежелательная почта"),
        ("ham; x", "ham; x"),
        ("unsure", "unsure"),
        ("=?utf-8?q?ham?=", "=?utf-8?q?ham?="),
        ("😀" * 5000, "😀" * 100),
    ],
    ids=range(6),
)
def test_a_label_stays_one_line_of_ascii(label, shown):
    result = with_verdict(MESSAGE, label, 1)
    line, _, rest = result.partition(b"\n")
    assert rest == MESSAGE
    assert line.isascii() and len(line) <= 998
    assert not line.startswith((b"X-Deciban: ham;", b"X-Deciban: unsure;"))
    value = message_from_bytes(result, policy=policy.default)["X-Deciban"]
    assert value.rpartition(";")[0].strip() == shown


def test_any_bytes_come_out_whole():
    rng = random.Random(0)
    parts = [b"\n", b"\r\n", b"\r", b" ", b"From ", b"a: b", b"\xff", b":"]
    for _ in range(2000):
        raw = b"".join(rng.choices(parts, k=rng.randrange(12)))
        before, found, after = with_verdict(raw, "spam", 0.75).partition(HEADER)
        assert found and before + after.partition(b"\n")[2] == raw


def test_it_loads_without_arrow():
    code = "import sys, deciban.io.mail.verdict; print({'pyarrow', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
