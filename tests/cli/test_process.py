"""What only a real process shows: pipes, signals, locks and what gets imported."""

import os
import select
import signal
import subprocess
import sys
from pathlib import Path
from subprocess import DEVNULL, PIPE

import pytest

import deciban

pty = pytest.importorskip("termios", reason="needs POSIX") and pytest.importorskip("pty")

ROWS = b"outlook,wind,play\n" + b"sunny,weak,no\nrain,strong,yes\n" * 20_000


def start(line, setup="", **options):
    """The command in a process of its own, after some Python that sets the scene."""
    code = f"import os, sys, time\n{setup}\nfrom deciban.cli import main\nsys.exit(main())"
    streams = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE}
    return subprocess.Popen([sys.executable, "-c", code, *line.split()], **streams | options)


def ended(process, content=None):
    """The exit status and standard error."""
    error = process.communicate(content, timeout=300)[1]
    return process.returncode, error


def drafts():
    return list(Path().glob(".*.tmp"))


@pytest.mark.parametrize("line", ["predict tennis.model play-tennis.csv", "filter spam.model"])
def test_quick_commands_load_no_heavy_library(line, spam_model):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "deciban", *line.split()],
        input=Path("mail/new.eml").read_text(encoding="utf-8"),
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {row.split("|")[-1].strip().split(".")[0] for row in done.stderr.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"sklearn", "scipy", "pandas", "rich", "starlette", "uvicorn"}


@pytest.mark.parametrize("line", ["predict tennis.model play-tennis.csv", "show tennis.model"])
def test_closed_pipe_ends_quietly(line):
    reading, writing = os.pipe()
    os.close(reading)
    process = start(line, stdout=writing)
    os.close(writing)
    assert ended(process) == (141, b"")


@pytest.mark.parametrize(
    "work",
    ["time.sleep(600)", "hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1, 4096)"],
    ids=["in Python", "in a compiled call that would run for hours"],
)
def test_ctrl_c_leaves_the_old_output_and_no_draft(work):
    Path("out.csv").write_text("old", encoding="utf-8")
    setup = (
        "import hashlib, signal, threading\n"
        "from deciban.io import writers\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "announce = threading.Timer(0.1, print, kwargs={'flush': True})\n"
        f"writers._write_delimited = lambda *_, **__: (announce.start(), {work})"
    )
    process = start("predict tennis.model play-tennis.csv -o out.csv", setup)
    try:
        process.stdout.readline()
        assert drafts()
        process.send_signal(signal.SIGINT)
        assert ended(process) == (130, b"")
    finally:
        process.kill()
    assert Path("out.csv").read_text(encoding="utf-8") == "old" and not drafts()


def test_closed_streams_do_no_harm():
    assert ended(start("train play-tennis.csv --plain -o m", "sys.stdout = None")) == (0, b"")
    assert deciban.load("m").classes == ["no", "yes"]


def test_progress_shows_on_a_terminal_and_results_stay_clean(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    setup = "from deciban.cli import progress\nprogress._QUIET_SECONDS = 0"
    process = start("learn tennis.model - --json", setup, stdin=PIPE, stderr=theirs)
    os.close(theirs)
    shown = b""
    while b"Learning" not in shown:
        assert select.select([ours], [], [], 120)[0], shown
        shown += os.read(ours, 1000)
    output = process.communicate(ROWS, timeout=300)[0]
    os.close(ours)
    assert output.startswith(b'{\n  "rows": 40000,')


def test_twenty_processes_learning_into_one_file_all_count():
    # Forked after the imports, they reach the lock together. All hold the pipe that is waited on.
    setup = (
        "os.environ['OPENBLAS_NUM_THREADS'] = '1'\n"
        "import filelock, deciban.cli.commands.learn, deciban.io.csv.reader\n"
        "import warnings; warnings.filterwarnings('ignore', '.*use of fork')\n"
        "all(os.fork() for _ in range(19))"
    )
    assert ended(start("learn tennis.model play-tennis.csv", setup)) == (0, b"")
    assert deciban.load("tennis.model").summary()["class_counts"] == [5 * 21, 9 * 21]


@pytest.mark.parametrize(
    ("setup", "rows"),
    [
        ("os.fsync = lambda _: os.kill(os.getpid(), 9)", 14),
        ("put = os.replace\nos.replace = lambda *a: (put(*a), os.kill(os.getpid(), 9))", 28),
    ],
    ids=["before the swap", "after it"],
)
def test_kill_leaves_the_old_model_or_the_new_and_no_lock(cli, setup, rows):
    assert ended(start("learn tennis.model play-tennis.csv", setup))[0] == -signal.SIGKILL
    assert f"now has {rows + 14}." in cli("learn tennis.model play-tennis.csv").out


def test_full_disk_leaves_the_old_model():
    before = Path("tennis.model").read_bytes()
    setup = (
        "import resource\nsys.dont_write_bytecode = True\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))"
    )
    status, error = ended(start("learn tennis.model play-tennis.csv", setup))
    assert (status, error) == (2, b"Error: Cannot write tennis.model: File too large.\n")
    assert Path("tennis.model").read_bytes() == before and not drafts()


def test_filter_passes_the_message_on_from_a_broken_installation():
    process = start("filter spam.model", "sys.modules['numpy'] = None", stdin=PIPE)
    assert process.communicate(ROWS, timeout=300)[0] == ROWS
    assert process.returncode == 75
