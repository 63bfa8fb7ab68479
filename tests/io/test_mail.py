import base64
import email
import email.policy
import random
import subprocess
import sys
from email import message_from_bytes, policy
from email.message import EmailMessage
from pathlib import Path

import pytest

import deciban
from deciban import limits
from deciban.errors import DecibanError
from deciban.io.mail.message import message_row
from deciban.io.mail.verdict import with_verdict

MIXED = b"Content-Type: multipart/mixed; boundary=z\n\n"
HTML = b"Content-Type: text/html\n\n"


def body(raw):
    return message_row(raw)["body"]


def composed(transfer="quoted-printable", charset="utf-8"):
    message = EmailMessage()
    message["Subject"] = "Привет, это довольно длинная тема, которая займёт две строки"
    message["From"] = "Zoë <zoe@example.org>"
    message.set_content("Добрый день\nFrom here on", charset=charset, cte=transfer)
    message.add_alternative('<p>Добрый <a href="http://example.org/a">день</a>', subtype="html")
    message.add_attachment(b"\0\1\2", "application", "pdf", filename="счёт.pdf")
    return message


def nested(depth):
    level = b"Content-Type: multipart/mixed; boundary=z%dz\n\n--z%dz\n"
    return b"".join(level % (n, n) for n in range(depth)) + b"\nhello"


def test_a_plain_message():
    raw = b"Received: from a\n\tby b\nSubject: Hi\n there\nReceived: c\nTO: d\n\nOne\n\nTwo\n"
    assert message_row(raw) == {
        "subject": "Hi there",
        "headers": "received: from a by b\nreceived: c\nto: d",
        "body": "One\n\nTwo",
    }


@pytest.mark.parametrize("charset", ["utf-8", "koi8-r", "windows-1251"])
@pytest.mark.parametrize("transfer", ["quoted-printable", "base64", "8bit"])
@pytest.mark.parametrize("forwarded", [False, True])
def test_what_python_composes_reads_back(transfer, charset, forwarded):
    message = composed(transfer, charset)
    expected = "Добрый день\nFrom here on\nДобрый день\nhttp://example.org/a"
    if forwarded:
        enclosed = EmailMessage()
        enclosed.set_content("enclosed")
        message.add_attachment(enclosed)
        expected += "\nenclosed"
    raw = message.as_bytes()
    row = message_row(raw)
    assert row["subject"] == message_from_bytes(raw, policy=policy.default)["Subject"]
    assert row["body"] == expected
    lines = set(row["headers"].split("\n"))
    assert {"from: Zoë <zoe@example.org>", "attachment: application/pdf счёт.pdf"} <= lines
    assert message_row(raw.replace(b"\n", b"\r\n")) == row


@pytest.mark.parametrize(
    ("charset", "data", "text"),
    [
        ("x-made-up", b"hello", "hello"),
        ("x-made-up", "café".encode(), "café"),
        ("us-ascii", b"caf\xe9", "café"),
        ('"ISO-8859-1"', b"\x80 5", "€ 5"),
        ("gb2312", "镕".encode("gbk"), "镕"),
        ("ks_c_5601-1987", "똠".encode("cp949"), "똠"),
        ("windows-874", "ไทย".encode("cp874"), "ไทย"),
        ("iso-8859-8-i", "שלום".encode("iso-8859-8"), "שלום"),
        ("iso-2022-jp", "日本".encode("iso-2022-jp"), "日本"),
        ("utf-8", b"a\xffb", "a\ufffdb"),
        ("Windows-31J", "①日本".encode("cp932"), "①日本"),
        ("cp932", "①".encode("cp932"), "①"),
        ("iso-2022-kr", b"hello", "hello"),
        ("unicode_escape", rb"a\x41", r"a\x41"),
        ("base64", b"hello", "hello"),
        ("undefined", b"hello", "hello"),
        ("", b"hello", "hello"),
    ],
)
def test_charsets(charset, data, text):
    assert body(f"Content-Type: text/plain; charset={charset}\n\n".encode() + data) == text


@pytest.mark.parametrize("spelt", ["base64 ", "BASE64 (by a gateway)", "(x) base64;", "\n base64"])
def test_the_transfer_encoding_may_have_spaces_and_comments(spelt):
    assert body(f"Content-Transfer-Encoding: {spelt}\n\naGVsbG8=".encode()) == "hello"


@pytest.mark.parametrize(
    "meta", ["<meta charset=koi8-r>", '<META content="text/html; charset=KOI8-R" http-equiv=x>']
)
def test_html_may_name_its_charset_itself(meta):
    assert body(HTML + f"{meta}день".encode("koi8-r")) == "день"
    assert body(f"Content-Type: text/html; charset=utf-8\n\n{meta}день".encode()) == "день"


def test_an_attached_messages_subject_and_sender_are_evidence():
    inner = b"From: a@example.org\nSubject: =?utf-8?q?caf=C3=A9?=\nDate: x\n\nhello"
    raw = MIXED + b"--z\nContent-Type: message/rfc822\n\n" + inner + b"\n--z--"
    assert body(raw) == "a@example.org\ncafé\nhello"


@pytest.mark.parametrize("line", [b"X-\xe9: v", b"no colon", b"A: b\rc"])
def test_a_malformed_header_does_not_end_the_others(line):
    row = message_row(b"From: a\n" + line + b"\nSubject: hi\n\nwords")
    assert (row["subject"], row["body"]) == ("hi", "words")


def test_a_filename_is_always_text():
    assert message_row(b"Content-Type: a/b; name*=utf-7''+2AA-\n\nx")["headers"].encode()


def test_encoded_words():
    row = message_row(b"Subject: =?x-made-up?q?hello?=\nA: =?utf-8?q?b=0Afrom:_c?=\n\n")
    assert row == {"subject": "hello", "headers": "a: b from: c", "body": ""}


@pytest.mark.parametrize(
    "raw",
    [
        b"hello",
        b" indented\nA: b\n\nhello",
        b"A: b\nhello",
        b"A: b\n\rhello",
        b"Content-Type: text\n\nhello",
        b"Content-Type: multipart/mixed\n\nhello",
        MIXED + b"hello",
        MIXED + b"--z\n\nhello",
        MIXED + b"--z\n indented\n\nhello\n--z--",
        b"Content-Type: multipart/mixed; boundary*=\0''z; boundary*0=z\n\nhello",
        b"Content-Transfer-Encoding: made-up\n\nhello",
        b"Content-Transfer-Encoding: base64\n\naGVsbG8",
        b"Content-Transfer-Encoding: base64\n\naGV!sbG8=\n--\nA list's footer",
    ],
)
def test_broken_mime_keeps_its_text(raw):
    assert body(raw) == "hello"


def test_bytes_that_should_have_been_quoted_are_kept():
    assert body("Content-Transfer-Encoding: quoted-printable\n\ncafé =41".encode()) == "café A"


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("V<b>ia</b>g<!-- x -->ra", "Viagra"),
        ("a<BR>b<p>c</p>d<table><td>e<td>f</table>g<li>h", "a b c d e f g h"),
        ("<title>t</title><style>p {}</style><SCRIPT>if (a<b) c</SCRIPT>x", "t x"),
        ("caf&eacute;&nbsp;&#8364; 1 < 2 &lt;b&gt;", "café € 1 < 2 <b>"),
        ('<a title=">" HREF="/a?b&amp;c">x</a><img src=i.png>', "x\n/a?b&c\ni.png"),
        ('<img src="data:image/png;base64,AAAA"><a href>x', "x"),
        ("<div>" * 30_000 + "deep", "deep"),
        ("".join(f"<b title='{n} x{n}'>" for n in range(20_000)) + "long", "long"),
        ("", ""),
    ],
    ids=range(9),
)
def test_html_becomes_text_and_links(html, text):
    assert body(HTML + html.encode()) == text


@pytest.mark.parametrize(
    "header",
    [
        b"X-Spam-Status: Yes,\n\tscore=9",
        b"x-spam: yes",
        b"X-Bogosity: Spam",
        b"X-DECIBAN : ham",
        b"X-Rspamd-Score: 9",
        b"X-DSPAM-Result: Spam",
        b"X-CRM114-Status: SPAM",
        b"X-Example-MailScanner-SpamCheck: spam",
        b"X-Microsoft-Antispam: BCL:9",
        b"X-MS-Exchange-Organization-SCL: 9",
        b"X-Gmail-Labels: Spam",
        b"X-Mozilla-Status: 0001",
        b"Status: RO",
        b"Content-Length: 5",
    ],
)
def test_verdicts_and_marks_of_storage_are_not_evidence(header):
    row = message_row(b"X-Mailer: m\n" + header + b"\nSubject: ***SPAM*** [SPAM] a spam\n\nb")
    assert row == {"subject": "a spam", "headers": "x-mailer: m", "body": "b"}


def test_filtering_a_message_does_not_change_its_row():
    raw = b"From a@example.org Thu Jan  1 00:00:00 2026\n" + composed().as_bytes()
    assert message_row(with_verdict(raw, "spam", 1)) == message_row(raw)


def test_damaged_messages_always_give_a_row():
    rng, raw = random.Random(0), composed("base64").as_bytes()
    scraps = [b"", b"\n", b"\r", b"\0", b"\xff", b'"', b";", b"*", b"'", b"=?", b"--", b" ", b"%"]
    for _ in range(2000):
        damaged = bytearray(raw)
        for _ in range(rng.randint(1, 12)):
            at = rng.randrange(len(damaged))
            damaged[at : at + rng.choice([0, 1, 20])] = rng.choice(scraps)
        row = message_row(bytes(damaged))
        assert "".join(row.values()).encode()
        assert all(": " in line for line in row["headers"].split("\n") if line)


def test_nesting_up_to_the_limit_is_read():
    assert body(nested(limits.MIME_DEPTH)) == "hello"


def test_encoded_nesting_is_not_unpacked():
    head = b"Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n"
    assert "message/rfc822" in message_row(head + base64.encodebytes(nested(30_000)))["headers"]


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (nested(limits.MIME_DEPTH + 1), "nested parts than the limit of 50"),
        (nested(30_000), "nested parts"),
        (b"Content-Type: message/rfc822\n\n" * 30_000, "nested parts"),
        (MIXED + b"--z\n\na\n" * (limits.MIME_PARTS + 1), "more parts"),
        (b"Subject: " + b"=?" * limits.HEADER_BYTES, "bytes of headers"),
        (HTML + b"<a>" * (limits.HTML_TAGS + 1), "HTML tags"),
        (HTML + b"<a " + b" ".join(b"a%d='>'" % n for n in range(50_000)), "different names"),
    ],
    ids=range(7),
)
def test_limits_of_structure(raw, message):
    with pytest.raises(DecibanError, match=message):
        message_row(raw)


@pytest.mark.parametrize("limit", ["MESSAGE_BYTES", "ROW_BYTES"])
def test_limits_of_size(monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1 << 20)
    with pytest.raises(DecibanError, match="limit of 1 MiB"):
        message_row(("A: b\n\n" + "é" * 600_000).encode())


def test_it_loads_without_arrow_or_numpy():
    code = (
        "import sys; from deciban.io.mail.message import message_row;"
        f"message_row({HTML!r}); print({{'pyarrow', 'numpy'}} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("plain", [True, False])
def test_a_message_may_be_bytes_or_an_email_object(plain):
    folder = Path(__file__).parents[2] / "examples" / "mail"
    boxes = {name: folder / f"{name}.mbox" for name in ("ham", "spam")}
    model, raw = (
        deciban.train(deciban.labelled(boxes), plain=plain),
        (folder / "new.eml").read_bytes(),
    )
    before = model.predict_proba(folder / "new.eml")[0]
    forms = [
        raw,
        email.message_from_bytes(raw),
        email.message_from_bytes(raw, policy=email.policy.default),
        email.message_from_string(raw.decode()),
    ]
    assert model.predict_proba(forms) == pytest.approx(before[None].repeat(4, 0))
    for message in forms:
        assert [*model.predict_one(message).values()] == pytest.approx(before)
        assert model.explain(message, top=2) == model.explain(raw, top=2)
    assert [model.learn(message, label="ham").rows for message in forms] == [1] * 4
    assert model.predict(raw).tolist() == ["ham"]
    model.forget(forms[:2], label="ham")
    model.forget(deciban.labelled({"ham": forms[2:]}))
    assert model.predict_proba(raw)[0] == pytest.approx(before)
    with pytest.raises(deciban.DecibanError, match="lacks the labels"):
        model.learn(raw)
    with pytest.raises(deciban.DecibanError, match="leave out label"):
        model.learn({"body": "hello", "label": "ham"}, label="spam")
