"""Mail as filters and mail programs leave it: wrapped, beside indexes, and in any charset."""

import base64

import pytest
from table_files import written

import deciban
from deciban.io.mail.identity import Identity
from deciban.io.mail.message import message_row

pytestmark = pytest.mark.filterwarnings("ignore::deciban.DecibanWarning")

HEAD = "From: a@example.org\nSubject: Cheap pills\nMessage-Id: <1@example.org>\n"
OUTSIDE = (
    "Received: from x.example (x.example [203.0.113.9])\n\tby mx.example with ESMTP id 7; now\n"
)
LOCAL = "Received: from mx.example (localhost [127.0.0.1]) by mx.example with ESMTP id 8; now\n"
ORIGINAL = f"{OUTSIDE}{HEAD}Content-Type: text/plain; charset=utf-8\n\nBuy pills for 5 € today.\n"
REPORT = """Spam detection software, running on the system "mx.example",
has identified this incoming email as possible spam.

Content preview:  Buy pills for 5 € today. [...]

Content analysis details:   (7.1 points, 5.0 required)

 pts rule name              description
---- ---------------------- --------------------------------------------------
 3.5 BAYES_99               BODY: Bayes spam probability is 99 to 100%
"""


def wrapped(original=ORIGINAL, kind="message/rfc822", report=REPORT, above="", more="", mark="b"):
    return (
        f"{above}Received: from localhost by mx.example\n\twith SpamAssassin (version 4.0.1);\n"
        f"{HEAD.replace('Cheap', '*****SPAM***** Cheap')}X-Spam-Flag: YES\n"
        f'Content-Type: multipart/mixed; boundary="{mark}"\n\nThis is a multi-part message.\n\n'
        f"--{mark}\nContent-Type: text/plain; charset=UTF-8\n\n{report}\n\n"
        f"--{mark}\nContent-Type: {kind}; x-spam-type=original\n"
        f"Content-Transfer-Encoding: 8bit\n\n{original}\n{more}--{mark}--\n\n"
    )


@pytest.mark.parametrize(
    "text",
    [
        wrapped(),
        wrapped(kind="text/plain"),
        wrapped(above=LOCAL),
        wrapped(above=OUTSIDE),  # A copy of the original's own.
        wrapped().replace("\n", "\r\n"),
        wrapped(wrapped(), mark="outer"),
    ],
)
def test_a_wrapper_is_its_original(text):
    row, original = message_row(text.encode()), message_row(ORIGINAL.encode())
    assert row == original and row["body"] == "Buy pills for 5 € today."
    assert Identity.of(row)[:2] == Identity.of(original)[:2]


@pytest.mark.parametrize(
    "text",
    [
        wrapped(report="Get rich with lottery tickets."),
        wrapped(report=f"{REPORT}\nGet rich with lottery tickets."),
        wrapped(report=REPORT.replace("today.", "http://lottery.example")),
        wrapped(more="--b\nContent-Type: text/html\n\n<p>lottery\n"),
        wrapped().replace("*****SPAM*****", "Get rich with our lottery tickets"),
        wrapped(report=REPORT.replace("BODY", "lottery"), above=OUTSIDE.replace("id 7", "id 9")),
        wrapped(
            report=f"{REPORT} lottery", above=LOCAL + OUTSIDE.replace("x.example", "localhost")
        ),
    ],
)
def test_an_imitation_hides_nothing(text):
    row = message_row(text.encode())
    assert "lottery" in row["subject"] + row["body"]


MESSAGE = "From: a@example.org\nSubject: Hello\n\nSee you.\n"
BOX = f"From a@example.org Mon Jan  1 10:00:00 2024\n{MESSAGE}\n" * 2
INDEX = b"\0\r\xbb\xa0\0\0\0\2a@example.org"


@pytest.mark.parametrize(
    "files",
    [
        {"mbox": BOX, "table_of_contents": INDEX, "Info.plist": "<?xml version='1.0'?>"},
        {"Inbox": BOX, "Inbox.msf": "// <!-- <mdb:mork", "Trash.msf": "//", "popstate.dat": "#"},
        {"1.": MESSAGE, "2.": MESSAGE, "cyrus.header": "\xa1Cyrus", "any.name": INDEX},
        {"Inbox": BOX, "Inbox.summary": "2 messages"},
    ],
)
def test_a_store_s_own_files_are_no_messages(tmp_path, files):
    for name, content in files.items():
        written(tmp_path / "In.mbox", content, name.rstrip("."))
    assert deciban.read(tmp_path / "In.mbox")["subject"].to_pylist() == ["Hello"] * 2
    if "mbox" in files:
        assert deciban.read(tmp_path / "In.mbox", format="mbox").num_rows == 2


@pytest.mark.parametrize(
    ("charset", "data", "text"),
    [
        ("iso-2022-jp", b"\x1b(I6@6E\x1b(B", "ｶﾀｶﾅ"),
        ("ISO-2022-JP", b'\x1b$B-!-j$"!A|b\x1b(B', "①㈱あ\uff5e髙"),
        ("euc-jp", b"\xad\xa1\xa4\xa2\x8e\xb6", "①あｶ"),
        ("gb2312", b"\x80\x95\x32\x82\x36\xe9\x46", "€\U00020000镕"),
        ("big5", b"\xa3\xe1\xa4\xa4", "€中"),
        ("ks_c_5601-1987", b"\x8c\x63", "똠"),
        ("euc-kr", b"\xc9\xa1\xb0\xa1", "\ufffd가"),
        ("koi8-u", b"\xae", "ў"),
        ("iso-8859-1", b"\x80\x81\x9c", "€\x81œ"),
    ],
)
def test_charsets_are_read_as_in_a_browser(charset, data, text):
    word = f"=?{charset}?b?{base64.b64encode(data).decode()}?="
    row = message_row(
        f"Subject: {word}\nContent-Type: text/plain; charset={charset}\n\n".encode() + data
    )
    assert row["subject"] == row["body"] == text


def test_a_page_cannot_declare_utf_16():
    page = "Content-Type: text/html\n\n<meta charset=utf-16><p>Grüße"
    assert message_row(page.encode())["body"] == "Grüße"
