"""Text columns and their options, against scikit-learn."""

import numpy as np
import pytest
import Stemmer
from shared_data import shared
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB

import deciban
from deciban import DecibanError, Text

pytestmark = pytest.mark.filterwarnings("ignore::deciban.DecibanWarning")

WORDS = [stem + end for stem in ("walk", "Talk", "jump", "cook") for end in ("", "s", "ed", "ing")]
WORDS += ["the", "and", *(f"w{number}" for number in range(200))]
STOP = ["the", "walks"]


def corpus(seed, rows):
    random = np.random.default_rng(seed)
    y = random.choice(3, rows, p=[0.5, 0.3, 0.2])
    numbers = [(random.zipf(1.3, random.integers(1, 12)) + 2 * c) % len(WORDS) for c in y]
    return [" ".join(WORDS[n] for n in own) for own in numbers], y


(TEXTS, Y), (FRESH, _) = corpus(0, 200), corpus(1, 50)


def stems(text):
    return Stemmer.Stemmer("english").stemWords([w for w in text.lower().split() if w not in STOP])


@pytest.mark.parametrize(
    ("family", "peer"),
    [("multinomial", MultinomialNB), ("bernoulli", BernoulliNB), ("complement", ComplementNB)],
)
@pytest.mark.parametrize(
    ("options", "views"),
    [
        ({}, [{}]),
        ({"presence": True}, [{"binary": True}]),
        ({"stop_words": ["THE", "walks"]}, [{"stop_words": STOP}]),
        ({"stem": "english", "stop_words": STOP}, [{"analyzer": stems}]),
        ({"word_ngrams": 3}, [{"ngram_range": (n, n)} for n in (1, 2, 3)]),
        (
            {"word_ngrams": 0, "character_ngrams": (2, 4)},
            [{"analyzer": "char_wb", "ngram_range": (2, 4)}],
        ),
        ({"min_count": 3, "presence": True}, [{"min_df": 3, "binary": True}]),
    ],
)
def test_options_equal_scikit_learn(options, views, family, peer):
    """Each view is a bag of its own, so their evidence adds up."""
    weights = np.random.default_rng(0).choice([1, 2.5], len(Y)) if not options else np.ones(len(Y))
    model = deciban.train(
        {"t": TEXTS, "w": weights, "y": Y},
        plain=True,
        families={"t": Text(family=family, **options)},
        row_weight="w",
        alpha=0.5,
        prior="uniform",
    )
    wanted = 1
    for view in views:
        counter = CountVectorizer(**view)
        fitted = peer(alpha=0.5, fit_prior=False).fit(counter.fit_transform(TEXTS), Y, weights)
        wanted = wanted * fitted.predict_proba(counter.transform(FRESH))
    wanted /= wanted.sum(1, keepdims=True)
    assert model.predict_proba({"t": FRESH}) == pytest.approx(wanted, abs=1e-9)
    assert list(model.predict_one({"t": FRESH[0]}).values()) == pytest.approx(wanted[0], abs=1e-9)


def test_a_limited_vocabulary_keeps_the_commonest_words():
    words, counts = np.unique(" ".join(TEXTS).lower().split(), return_counts=True)
    counter = CountVectorizer(vocabulary=words[np.argsort(-counts, kind="stable")[:20]])
    wanted = (
        MultinomialNB().fit(counter.transform(TEXTS), Y).predict_proba(counter.transform(FRESH))
    )
    model = deciban.train({"t": TEXTS, "y": Y}, plain=True, families={"t": Text(max_vocabulary=20)})
    assert model.predict_proba({"t": FRESH}) == pytest.approx(wanted, abs=1e-9)


def test_a_tuned_model_keeps_the_views_that_are_named():
    text = Text(word_ngrams=1, character_ngrams=False, max_vocabulary=20)
    terms = deciban.train({"t": TEXTS, "y": Y}, families={"t": text}).summary()["terms"]
    assert {(term["view"], term["values"]) for term in terms} == {("words", 20)}


def test_lists_of_tokens_are_taken_as_they_are():
    table = {"t": [["New York", "a", None], ["new york", "a"], None], "y": list("abb")}
    model = deciban.train(table, plain=True, prior="uniform")
    for tokens, share in ((["New York"], 2 / 3), (["new york"] * 2, 1 / 5), (["New", None], 0.5)):
        assert model.predict_proba({"t": [tokens]})[0, 0] == pytest.approx(share)
        assert model.predict_one({"t": tokens})["a"] == pytest.approx(share)


def test_lists_of_words_equal_their_text():
    lists, texts = ({"t": cells, "y": Y} for cells in ([t.lower().split() for t in TEXTS], TEXTS))
    found, wanted = (deciban.train(t, plain=True).predict_proba(t) for t in (lists, texts))
    assert found == pytest.approx(wanted, abs=1e-12)


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize(
    ("weather", "food", "asked"),
    [
        ("今天天气很好", "这个饺子真好吃", ["明天的天气怎么样", "我想吃饺子"]),
        ("あしたはあめがふります", "ラーメンをたべたい", ["あめがすきです", "このラーメン"]),
        ("วันนี้อากาศดีมาก", "ผมชอบกินข้าวผัด", ["พรุ่งนี้อากาศร้อน", "เขากินข้าว"]),
    ],
)
def test_text_without_spaces_gives_evidence(weather, food, asked, plain):
    model = deciban.train({"t": [weather, food], "y": ["weather", "food"]}, plain=plain)
    assert model.summary()["columns"][0]["type"] == "text"
    assert (model.predict_proba({"t": asked})[[0, 1], [1, 0]] > 0.5).all()


@pytest.mark.parametrize("plain", [True, False])
def test_a_long_document_does_not_underflow(plain):
    model = deciban.train({"t": ["red red blue", "red blue blue"], "y": list("ab")}, plain=plain)
    text = "red blue " * 100_000 + "red"
    (found,) = model.predict_proba({"t": [text]})
    assert found.sum() == pytest.approx(1)
    assert not plain or found[0] == pytest.approx(0.6)


def test_the_file_follows_the_pairs_seen(tmp_path):
    texts = [" ".join(f"w{c}x{k}" for k in range(20)) for c in range(1000)]
    deciban.train({"t": texts, "y": range(1000)}, plain=True, families={"y": "categorical"}).save(
        tmp_path / "m"
    )
    assert (tmp_path / "m").stat().st_size < 20 * 20_000  # A byte a word and class is 20 MB.


@pytest.mark.parametrize(
    "options",
    [
        {"family": "gaussian"},
        {"word_ngrams": 0},
        {"word_ngrams": 99},
        {"character_ngrams": (4, 2)},
        {"character_ngrams": 3},
        {"stop_words": "english"},
        {"stop_words": [1]},
        {"stop_words": None},
        {"stem": "klingon"},
        {"stem": True},
        {"min_count": 0},
        {"family": "bernoulli", "presence": False},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(DecibanError):
        Text(**options)


def evidence_and_entropy(model):
    summary, found = model.summary(), {}
    for term in summary["terms"]:
        found[term["term"]] = found.get(term["term"], 0) + term["evidence"]
    shares = np.array(summary["prior"])
    return found, -10 * (shares * np.log10(shares)).sum()


@pytest.mark.parametrize("plain", [True, False])
def test_text_ranks_among_other_columns_by_what_it_tells(plain):
    random = np.random.default_rng(0)
    y = random.integers(2, size=1500)
    noise, telling = (
        [" ".join(f"w{n}" for n in random.zipf(1.2, 30) % 5000 + shift * c) for c in y]
        for shift in (0, 3)
    )
    table = {"noise": noise, "telling": telling, "x": random.normal(y), "y": y}
    found, entropy = evidence_and_entropy(
        deciban.train(table, plain=plain, column_weights={"x": 1})
    )
    assert found["noise"] < found["x"] < found["telling"] <= entropy


def test_the_evidence_of_real_text_is_within_the_entropy():
    (path,) = shared("text").glob("ru_intents*")
    table = deciban.read(path).select(["text", "label"])
    found, entropy = evidence_and_entropy(deciban.train(table, plain=True))
    assert entropy / 2 < found["text"] <= entropy


@pytest.mark.parametrize("family", ["multinomial", "complement"])
def test_without_smoothing_a_class_without_words_finds_each_equally_likely(family):
    table = {"t": ["a b b", None], "y": ["x", "z"]}
    model = deciban.train(table, plain=True, alpha=0, families={"t": family})
    assert model.predict_one({"t": "b"})["x"] == pytest.approx((2 / 3) / (2 / 3 + 1 / 2))


@pytest.mark.parametrize("group", [None, "g"])
def test_tuning_in_pieces_changes_nothing(group, monkeypatch):
    table = {"t": TEXTS, "g": [n // 3 % 7 for n in range(len(TEXTS))], "y": Y}
    whole = deciban.train(table, group=group).predict_proba(table)
    monkeypatch.setattr("deciban.families.text._PAIRS_AT_ONCE", 1)
    assert (deciban.train(table, group=group).predict_proba(table) == whole).all()
