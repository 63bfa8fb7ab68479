"""`deciban spamd` beside bogofilter, on the SpamAssassin corpus. It needs spamc too."""

import gzip
import mailbox
import re
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from measure import COMMAND, DATA, report, timed
from sklearn.metrics import roc_auc_score

CLIENTS, TIMED = 8, 300


def arrivals(folder):
    """Each message's file, label and bytes, in the order in which they came."""
    boxes, messages = {}, []
    for line in (DATA / "mail" / "arrival.tsv").read_text().splitlines()[1:]:
        name, place = line.split()
        if name not in boxes:
            (folder / name[:-3]).write_bytes(gzip.decompress((DATA / "mail" / name).read_bytes()))
            boxes[name] = mailbox.mbox(folder / name[:-3])
        messages.append(
            (name, "spam" if "spam" in name else "ham", boxes[name].get_bytes(int(place)))
        )
    return messages


@contextmanager
def server(folder):
    command = [COMMAND, "spamd", folder, "--port", "0", "--allow-tell"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process.stderr.readline().strip().rpartition(":")[2]
        finally:
            process.terminate()


def ask(port, verb, raw, headers=""):
    with socket.create_connection(("127.0.0.1", port)) as connection:
        head = f"{verb} SPAMC/1.5\r\n{headers}Content-length: {len(raw)}\r\n\r\n"
        connection.sendall(head.encode() + raw)
        reply = b"".join(iter(lambda: connection.recv(1 << 16), b""))
    assert b" 0 EX_OK" in reply, reply
    return reply


def call(command, raw):
    return subprocess.run(command, input=raw, capture_output=True).stdout


def from_nothing(folder, messages):
    ours, theirs, peer = [], [], ["bogofilter", "-C", "-d", folder / "first words"]
    with server(folder / "first") as port:
        for _, label, raw in messages:
            ours.append(float(re.search(rb"; (\S+) /", ask(port, "CHECK", raw))[1]))
            ask(port, "TELL", raw, f"Message-class: {label}\r\nSet: local\r\n")
    for _, label, raw in messages:
        theirs.append(float(call([*peer, "-TT"], raw) or 0.5))
        call([*peer, "-s" if label == "spam" else "-n"], raw)
    is_spam = np.array([label == "spam" for _, label, _ in messages[1000:]])
    missed, beside = (100 - 100 * roc_auc_score(is_spam, one[1000:]) for one in (ours, theirs))
    flagged = np.array(ours[1000:]) >= 10
    lost, passed = (flagged > is_spam).sum(), (flagged < is_spam).sum()
    detail = f"bogofilter {beside:.3f}%; at 10 decibans {lost} lost, {passed} missed"
    report(
        "from nothing: 1 - AUC from message 1,001", missed, at_most=0.08, unit="%", detail=detail
    )


def speed(folder, messages):
    peer, flags = ["bogofilter", "-C", "-d", folder / "words"], []
    for label, flag in (("ham", "-n"), ("spam", "-s")):
        flags += ["--class", f"{label}={folder}/train-{label}.mbox"]
        subprocess.run([*peer, "-M", flag, "-I", folder / f"train-{label}.mbox"], check=True)
    subprocess.run([COMMAND, "teach", folder / "taught", *flags], check=True, capture_output=True)
    unseen = [raw for name, _, raw in messages if name.startswith("test")]
    with server(folder / "taught") as port:
        spamc = ["spamc", "-d", "127.0.0.1", "-p", port]

        def rate(work):
            with ThreadPoolExecutor(CLIENTS) as pool:
                return max(
                    len(unseen) / timed(lambda: list(pool.map(work, unseen)))[0] for _ in range(3)
                )

        def compare(name, ours, theirs, at_most):
            times = [
                [timed(lambda one=one, raw=raw: call(one, raw))[0] for one in (ours, theirs)]
                for raw in unseen[:: len(unseen) // TIMED]
            ]
            mine, other = np.mean(times, 0) * 1000
            report(
                name,
                mine / other,
                at_most=at_most,
                unit="×",
                detail=f"{mine:.1f} ms against {other:.1f} ms",
            )

        time.sleep(1)
        compare("one message through spamc, whole process", [*spamc, "-c"], peer, 1.5)
        theirs = rate(lambda raw: call(peer, raw))
        for name, work in (
            ("messages a second, 8 clients on sockets", lambda raw: ask(port, "CHECK", raw)),
            ("the same, with a spamc process for each", lambda raw: call([*spamc, "-c"], raw)),
        ):
            ours = rate(work)
            report(
                name,
                ours / theirs,
                at_least=2,
                unit="×",
                detail=f"{ours:,.0f} against {theirs:,.0f}",
            )
        compare("spamc -L spam", [*spamc, "-L", "spam"], [*peer, "-s"], 2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        arrived = arrivals(Path(scratch))
        speed(Path(scratch), arrived)
        from_nothing(Path(scratch), arrived)
