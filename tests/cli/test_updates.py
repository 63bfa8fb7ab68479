from pathlib import Path

import filelock
import pytest

import deciban


def probabilities(path):
    return deciban.load(path).predict_proba("tickets.csv")


def test_learn_tells_how_the_rows_scored_and_forget_undoes_it(cli):
    cli("train tickets.csv --plain -o m")
    before = probabilities("m")
    learned = cli("learn m new-tickets.csv").lines
    assert learned[0] == "Learned 6 rows; m now has 60."
    assert "accuracy 0.5000" in learned[1] and "'sales'" in learned[2]
    cli("train tickets.csv new-tickets.csv --plain -o all")
    assert probabilities("m") == pytest.approx(probabilities("all"))
    assert cli("forget m new-tickets.csv").lines == ["Forgot 6 rows; m now has 54."]
    assert probabilities("m") == pytest.approx(before)


def test_class_fills_the_models_own_target_and_text_column(cli):
    cli("train tickets.csv --plain -o m")
    found = cli("learn m --class sales=- --json", stdin=b"a demo please\n").json()
    assert found == {"rows": 1, "accuracy": 0, "log_loss": None, "new_classes": ["sales"]}
    assert any(line.startswith("sales demo, ") for line in cli("show m").lines)


def test_one_message_from_standard_input(cli, spam_model):
    marked = cli("filter spam.model", stdin=Path("mail/new.eml").read_bytes()).raw
    cli("learn spam.model --class spam=-", stdin=marked)
    assert deciban.load("spam.model").summary()["class_counts"] == [14, 15]
    cli("forget spam.model --class spam=mail/new.eml")
    assert deciban.load("spam.model").summary()["class_counts"] == [14, 14]


@pytest.mark.parametrize(
    ("command", "rows", "message"),
    [
        ("learn", "outlook,wind\nsunny,weak\n", "lacks the labels"),
        ("learn", "outlook,play\nsunny,no\nsunny,no,extra\n", "line 3"),
        ("forget", "outlook,play\novercast,no\n", "Nothing changed"),
    ],
)
def test_refusal_leaves_the_model(refused, command, rows, message):
    before = Path("tennis.model").read_bytes()
    assert message in refused(f"{command} tennis.model -", stdin=rows.encode())
    assert Path("tennis.model").read_bytes() == before


def test_merging_is_learning(cli, refused):
    cli("train tickets.csv -o old")
    cli("train new-tickets.csv --like old -o new")
    assert "4 classes, 60 rows" in cli("merge old new -o both").lines[0]
    cli("learn old new-tickets.csv")
    assert probabilities("both") == pytest.approx(probabilities("old"))
    assert "Cannot merge model 2" in refused("merge old tennis.model -o both")


def test_merging_into_an_input_reads_it_under_the_lock(cli, monkeypatch):
    cli("train tickets.csv --plain -o total")
    cli("train new-tickets.csv --plain -o new")
    acquire = filelock.FileLock.acquire

    def after_another_writer(lock):
        monkeypatch.setattr(filelock.FileLock, "acquire", acquire)
        with deciban.updating("total") as model:
            model.learn("new-tickets.csv")
        acquire(lock)

    monkeypatch.setattr(filelock.FileLock, "acquire", after_another_writer)
    assert "66 rows" in cli("merge total new -o ./total").lines[0]
