"""Faults of the system, injected: short writes, rival writers, interrupts, owners and kills."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from subprocess import PIPE

import pytest

import deciban
from deciban.atomic import replacing
from deciban.families.statistics import WordCounts

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")
root = pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="needs root")
COMMAND = [sys.executable, "-m", "deciban"]
MESSAGE = b"Subject: a long one\n\n" + b"many words on a line\n" * 500


@posix
@pytest.mark.parametrize("unbuffered", ["1", ""])
@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("filter spam.model", 75),
        ("predict tennis.model play-tennis.csv", 2),
        ("show tennis.model --json", 2),
        ("show tennis.model", 2),
    ],
)
def test_output_that_is_cut_short_is_an_error(spam_model, line, status, unbuffered):
    limit = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (300, 300))"
    code = f"import sys; from deciban.cli import main; {limit}; sys.exit(main())"
    with Path("out").open("wb") as out:
        done = subprocess.run(
            [sys.executable, "-B", "-c", code, *line.split()],
            input=MESSAGE,
            stdout=out,
            stderr=PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
        )
    assert (done.returncode, done.stderr) == (status, b"Error: File too large.\n")


@posix
def test_a_pause_in_a_pipe_that_does_not_block_is_not_the_end(spam_model):
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    os.write(writing, MESSAGE[:100])
    with subprocess.Popen([*COMMAND, "filter", "spam.model"], stdin=reading, stdout=PIPE) as child:
        while not os.get_blocking(reading) and child.poll() is None:
            time.sleep(0.01)
        os.write(writing, MESSAGE[100:]), os.close(writing), os.close(reading)
        assert child.stdout.read().endswith(MESSAGE)


def test_a_save_waits_for_an_update():
    new = deciban.train({"x": ["u", "v"], "y": ["a", "b"]}, plain=True)
    saving = threading.Thread(target=new.save, args=["tennis.model"])
    with deciban.updating("tennis.model") as model:
        saving.start()
        saving.join(0.3)
        model.learn("play-tennis.csv")
        assert saving.is_alive()
    saving.join()
    assert deciban.load("tennis.model").classes == ["a", "b"]


@pytest.fixture(params=[signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def heeded(request):
    """A signal that raises. A shell starts a background job with Ctrl-C ignored."""
    before = signal.signal(request.param, signal.default_int_handler)
    yield request.param
    signal.signal(request.param, before)


@pytest.mark.parametrize("method", ["learn", "forget"])
@pytest.mark.parametrize("count", [1, 5])
def test_an_interrupted_change_is_made_whole(method, count, monkeypatch, heeded):
    rows = [{"text": f"some words for row {n}", "y": "ab"[n % 2]} for n in range(20)]
    model, wanted = (deciban.train(rows, plain=True) for _ in range(2))
    getattr(wanted, method)(rows[:count])
    usual, main = WordCounts._change, threading.main_thread().ident

    def interrupted(self, *arguments):
        if any(self is one for one in model._counts.statistics):
            if os.name == "posix":
                signal.pthread_kill(main, heeded)
            else:
                signal.raise_signal(heeded)
            time.sleep(0.05)
        return usual(self, *arguments)

    monkeypatch.setattr(WordCounts, "_change", interrupted)
    with pytest.raises(KeyboardInterrupt):
        getattr(model, method)(rows[:count])
    assert model.summary() == wanted.summary()
    assert signal.getsignal(heeded) is signal.default_int_handler


@root
def test_root_leaves_a_model_and_its_lock_to_their_owner(cli):
    os.chown("tennis.model", 1234, 5678)
    Path("tennis.model").chmod(0o640)
    cli("learn tennis.model play-tennis.csv")
    with deciban.updating("tennis.model"):
        files = [Path(name).stat() for name in ("tennis.model", ".tennis.model.lock")]
    owners = [(one.st_uid, one.st_gid, one.st_mode & 0o777) for one in files]
    assert owners == [(1234, 5678, 0o640), (1234, 5678, 0o660)]


@posix
def test_the_folder_is_synced_after_the_file_is_in_place(monkeypatch):
    synced, usual = [], os.fsync

    def fsync(descriptor):
        synced.append((os.path.samestat(os.fstat(descriptor), Path().stat()), Path("m").exists()))
        usual(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    deciban.load("tennis.model").save("m")
    assert synced == [(False, False), (True, True)]


def test_a_save_removes_the_drafts_of_the_killed_and_no_others():
    code = "from deciban.atomic import replacing\nwith replacing('m'): print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=PIPE, stdout=PIPE) as child:
        child.stdout.readline()
        child.kill()
    (dead,) = Path().glob(".m.*.tmp")
    with replacing("m") as live:
        deciban.load("tennis.model").save("m")
        assert [path.name for path in Path().glob(".m.*.tmp")] == [live.name] != [dead.name]


def test_a_model_with_over_100_megabytes_of_values_is_saved():
    values = [f"{n}{'X' * 100_000}" for n in range(600)]
    deciban.train({"x": ["u"] * 600, "y": values}, plain=True).save("m")
    assert deciban.load("m").classes == sorted(values)


@posix
def test_an_update_stays_with_its_file_when_a_link_or_the_folder_changes():
    other = deciban.train({"x": ["u", "v"], "y": ["a", "b"]}, plain=True)
    other.save("other.model")
    (link := Path("current").absolute()).symlink_to("tennis.model")
    with deciban.updating("current") as model:
        model.learn("play-tennis.csv")
        link.unlink(), link.symlink_to("other.model"), os.chdir("mail")
    assert deciban.load("../tennis.model").summary()["rows"] == 28
    assert deciban.load("../other.model").classes == ["a", "b"]


@root
def test_a_filter_belongs_to_the_owner_of_its_folder(cli):
    Path("filter").mkdir()
    os.chown("filter", 1234, 5678)
    cli("teach filter --class ham=mail/ham.mbox")
    assert {path.stat().st_uid for path in Path("filter").iterdir()} == {1234}


def test_a_lock_that_cannot_be_had_is_named(refused):
    Path(".tennis.model.lock").mkdir()
    assert "remove" in (error := refused("learn tennis.model play-tennis.csv"))
    assert ".tennis.model.lock" in error


@posix
def test_a_model_with_the_longest_name_can_learn(cli):
    Path("tennis.model").rename(name := "m" * 255)
    assert "now has 28" in cli(f"learn {name} play-tennis.csv").out


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize(
    ("line", "rows"),
    [
        ("learn tennis.model play-tennis.csv", 28),
        ("forget tennis.model one.csv", 13),
        ("merge tennis.model tennis.model -o tennis.model", 28),
    ],
)
def test_output_that_fails_after_a_save_says_so(line, rows):
    Path("one.csv").write_bytes(b"\n".join(Path("play-tennis.csv").read_bytes().split(b"\n")[:2]))
    with Path("/dev/full").open("wb") as out:
        done = subprocess.run([*COMMAND, *line.split()], stdout=out, stderr=PIPE)
    assert done.returncode == 2 and b"tennis.model was saved" in done.stderr
    assert deciban.load("tennis.model").summary()["rows"] == rows


@posix
def test_a_model_on_standard_output_is_whole_and_replaces_nothing():
    command = [*COMMAND, "train", "play-tennis.csv", "--plain", "-o", "/dev/stdout"]
    Path("piped").write_bytes(subprocess.check_output(command))
    assert deciban.load("piped").summary()["rows"] == 14
    (log := Path("log")).write_bytes(b"kept")
    with log.open("ab") as out:
        assert subprocess.run(command, stdout=out, stderr=PIPE).returncode == 2
    assert log.read_bytes() == b"kept"
