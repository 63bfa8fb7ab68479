"""The report and the notebook views, in a real browser."""

from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from shared_data import shared
from sklearn.datasets import load_breast_cancer, load_digits

import deciban

pytestmark = pytest.mark.filterwarnings("ignore::deciban.DecibanWarning")

HOSTILE = ["<script>document.title=1</script>", '"><img src=x>', "[bold]\x1b[31m{{7*7}}\u202e"]
SHOWN = [*HOSTILE[:2], "[bold]\\x1b[31m{{7*7}}\\u202e"]


@contextmanager
def opened(browser, path):
    """The page at phone width, which must load alone, silently, and fit."""
    page, events = browser.new_page(), []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("request", lambda request: events.append(request.url))
    page.goto(path.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert page.locator("script, img, iframe, a").count() == 0
    assert path.stat().st_size < 5e6
    yield page
    page.close()
    assert events == [path.as_uri()]


def cells(page, rows):
    read = "rows => rows.map(row => [...row.querySelectorAll('td')].map(td => td.innerText))"
    return [row for row in page.eval_on_selector_all(rows, read) if row]


def number(text):
    text = text.replace(",", "").replace("−", "-").lstrip("<>") or "0"
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def numbers(page, rows):
    return np.array([[number(text) for text in row] for row in cells(page, rows)])


def line(page, title):
    points = page.locator(f"svg[aria-label='{title}'] polyline").last.get_attribute("points")
    x, y = np.array([point.split(",") for point in points.split()], float).T / 240
    return x, 1 - y


def columns_of(data, count):
    return {f"x{k}": data.data[:, k] for k in range(count)} | {"y": data.target}


@pytest.mark.parametrize("classes", [2, 10])
def test_the_figures_are_pythons(browser, tmp_path, classes):
    rows = columns_of(load_breast_cancer(), 4) if classes == 2 else columns_of(load_digits(), 8)
    found = deciban.evaluate(rows, folds=3, report=tmp_path / "report.html")
    plain = deciban.evaluate(rows, folds=3, plain=True)
    with opened(browser, tmp_path / "report.html") as page:
        headline = numbers(page, ".headline tr")
        for shown, result in zip(headline.T, (found, plain), strict=False):
            figures = result.accuracy, result.log_loss, result.roc_auc, result.average_precision
            assert shown == pytest.approx([*figures, result.kappa], abs=5e-4)
        majority = [found.majority_accuracy, found.majority_log_loss, 0.5]
        assert headline[:3, 2] == pytest.approx(majority, abs=5e-4)
        assert numbers(page, ".matrix tr").tolist() == found.confusion
        each = np.transpose([found.class_counts, found.precision, found.recall, found.f1])
        assert numbers(page, ".classes tr") == pytest.approx(each, abs=5e-4)
        assert len(cells(page, ".thresholds tr")) == len(found.thresholds)
        x, y = line(page, "ROC curve")
        assert np.trapezoid(y, x) == pytest.approx(found.roc_auc, abs=3e-3)
        x, y = line(page, "Precision and recall")
        assert np.trapezoid(y, x) == pytest.approx(found.average_precision, abs=3e-3)
        assert page.locator(".mistake").count() == 12


def test_evidence_and_reliability_by_hand(browser, tmp_path):
    rows = {"x": ["u"] * 4 + ["v"] * 4, "y": list("aaab" + "abbb")}
    deciban.evaluate(rows, test=rows, plain=True, alpha=0, report=tmp_path / "report.html")
    with opened(browser, tmp_path / "report.html") as page:
        # P(v | b) / P(v | a) = 3, which is 4.8 decibans.
        assert page.locator(".plot .bars").inner_text().split() == [
            "v",
            "(4)",
            "+4.8",
            "u",
            "(4)",
            "−4.8",
        ]
        x, y = line(page, "Reliability")
        assert x.tolist() == y.tolist() == [0.25, 0.75]


def test_a_curve_rises_toward_its_class_and_words_stand_under_theirs(browser, tmp_path):
    rows = {"x": [0, 1, 2, 4, 5, 6], "t": ["agenda"] * 3 + ["prize"] * 3, "y": list("aaabbb")}
    options = {"plain": True, "families": {"t": "text"}, "positive": "b"}
    deciban.evaluate(rows, test=rows, report=tmp_path / "report.html", **options)
    with opened(browser, tmp_path / "report.html") as page:
        _, y = line(page, "Evidence by value")
        assert (np.diff(y) >= 0).all() and y[0] < y[-1]
        # Each word has 3.5 of 4 in its class and 0.5 of 4 elsewhere, which is 8.5 decibans.
        words = page.locator(".words").inner_text().split()
        assert words == ["a", "agenda", "−8.5", "b", "prize", "+8.5"]


def test_mistakes_are_the_most_confident_and_their_reasons_add_up(browser, tmp_path):
    rows = columns_of(load_breast_cancer(), 10)
    model = deciban.train(rows, plain=True)
    deciban.evaluate(rows, model=model, report=tmp_path / "report.html")
    logs, at = model.predict_log_proba(rows), np.arange(len(rows["y"]))
    odds = (logs[at, 1 - rows["y"]] - logs[at, rows["y"]]) * 10 / np.log(10)
    with opened(browser, tmp_path / "report.html") as page:
        for card, row in zip(page.locator(".mistake").all(), np.argsort(-odds)[:12], strict=True):
            assert card.locator("h3").inner_text() == f"Row {row + 1}"
            parts = card.locator(".bars > :nth-child(3n)").all_inner_texts()
            for_positive = odds[row] * (1 if rows["y"][row] == 0 else -1)
            assert sum(map(number, parts)) == pytest.approx(for_positive, abs=0.4)


def test_a_wrong_label_is_found_across_folds_and_its_words_are_coloured(browser, tmp_path):
    texts = ["Win a prize now", "agenda for the meeting"] * 20
    labels = ["spam", "ham"] * 20
    texts[30], labels[30], labels[3] = "Win a prize, zzz meeting", "ham", None
    deciban.evaluate({"text": texts, "y": labels}, plain=True, report=tmp_path / "report.html")
    with opened(browser, tmp_path / "report.html") as page:
        assert page.locator(".mistake h3").all_inner_texts() == ["Row 31"]
        assert page.locator(".mistake .text").inner_text() == texts[30]
        assert page.locator("mark:not(.minus)").all_inner_texts()[::2] == ["Win", "prize"]
        assert page.locator("mark.minus").all_inner_texts() == ["meeting"]


@pytest.mark.parametrize(
    ("view", "classes"), [("report", 2), ("report", 40), ("evaluation", 5), ("model", 5)]
)
def test_users_text_stays_text(browser, tmp_path, view, classes):
    random, size = np.random.default_rng(0), 200
    y = np.arange(size) % classes
    rows = {
        HOSTILE[0]: [HOSTILE[k] for k in (y + random.integers(0, 2, size)) % 3],
        HOSTILE[1]: [f"{HOSTILE[k % 3]} and other words {k}" for k in range(size)],
        "long" * 100: y + random.normal(size=size) * 3,
        "<b>id": [f"k{k}" for k in range(size)],
        HOSTILE[2]: [f"{HOSTILE[k % 3]}{k}" for k in y],
    }
    path = tmp_path / "page.html"
    if view == "report":
        deciban.evaluate(rows, plain=True, report=path)
    else:
        shown = (deciban.train if view == "model" else deciban.evaluate)(rows, plain=True)
        start = '<!doctype html><meta charset="utf-8">'
        path.write_text(start + shown._repr_html_(), encoding="utf-8")
    with opened(browser, path) as page:
        text = page.locator(".deciban").inner_text()
        assert all(one in text for one in [*SHOWN, "'<b>id' is left out"])
        assert not {"\x1b", "\u202e"} & set(page.content())


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ({"x": [1, 2, 3, 4], "y": list("aaaa")}, {}),
        ({"x": [5, 5, 5, 5], "y": list("aabb")}, {}),
        ({"x": [1, 1, 1e130, 4, None], "y": list("aabbc")}, {}),
        ({"x": list("uuvvuw"), "z": list("pqpqqp"), "y": list("aabbbc")}, {"alpha": 0}),
        ({"x": [0, 1, 2, 0], "y": [True, False] * 2}, {"families": {"x": "multinomial"}}),
        ({"x": [0, 1, 2, 0], "y": [0.5, 1.5] * 2}, {"families": {"x": "poisson"}}),
        ({"x": [["p"], ["q", "p"], [], None], "y": list("abab")}, {}),
    ],
)
@pytest.mark.parametrize("plain", [True, False])
def test_awkward_models_get_a_page(tmp_path, rows, options, plain):
    path = tmp_path / "report.html"
    found = deciban.evaluate(rows, folds=2, plain=plain, report=path, **options)
    html = path.read_text(encoding="utf-8")
    assert f"{found.log_loss:.3f}" in html
    assert "nan" not in html


def test_a_wide_table_with_long_names_stays_small(tmp_path):
    random, y = np.random.default_rng(0), np.arange(600) % 120
    values = np.array(["값" * 100 + str(k) for k in range(14)])
    rows = {f"{k}{'열' * 100}": values[random.integers(0, 14, 600)].tolist() for k in range(220)}
    rows["y"] = [f"{k}{'반' * 100}" for k in y]
    deciban.evaluate(rows, folds=2, plain=True, report=tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 5e6


@pytest.mark.parametrize(
    "name",
    [
        "tables/credit-g.arff",
        "tables/soybean.arff",
        "text/ko_nsmc.parquet",
        "text/ru_intents.parquet",
    ],
)
def test_real_data(browser, tmp_path, name):
    options = {"target": "label", "ignore": ["split"]} if name.startswith("text") else {}
    found = deciban.evaluate(shared(name), plain=True, report=tmp_path / "report.html", **options)
    with opened(browser, tmp_path / "report.html") as page:
        assert cells(page, ".headline tr[data-metric=accuracy]")[0][0] == f"{found.accuracy:.1%}"
        assert len(cells(page, ".classes tr")) == len(found.classes)


def loans(rows=4000):
    """Few go bad, but most do in some rare trades."""
    random = np.random.default_rng(0)
    trade = np.where(
        random.random(rows) < 0.08, random.integers(150, 154, rows), random.integers(150, size=rows)
    )
    trade = np.where((trade >= 150) & (random.random(rows) < 0.8), 0, trade)
    debt, day = random.normal(size=rows), np.datetime64("2024-03-01") + np.arange(rows) % 200
    is_bad = random.random(rows) < np.where(trade >= 150, 0.8, 0.03 * np.exp(debt))
    return {
        "trade": [f"t{one}" for one in trade],
        "debt": debt,
        "day": day,
        "y": np.where(is_bad, "bad", "good"),
    }


@pytest.mark.parametrize("positive", [None, "good"])
def test_a_class_has_one_colour_and_a_fact_one_sign(browser, tmp_path, positive):
    deciban.evaluate(loans(), folds=2, positive=positive, report=tmp_path / "report.html")
    colours = "all => all.map(one => [one.innerText, getComputedStyle(one).color])"
    with opened(browser, tmp_path / "report.html") as page:
        named = {tuple(one) for one in page.eval_on_selector_all("b.class", colours)}
        assert len(named) == len({colour for _, colour in named}) == 2
        sought = positive or "bad"
        for side, is_sought in (("for", True), ("against", False)):
            (wanted,) = (colour for name, colour in named if (name == sought) == is_sought)
            drawn = page.eval_on_selector_all(f".plot i.{side}, .mistake i.{side}", colours)
            assert {colour for _, colour in drawn} == {wanted}
        for card in page.locator(".mistake").all():
            total = sum(map(number, card.locator(".bars > :nth-child(3n)").all_inner_texts()))
            assert (total > 0) == (card.locator("b.class").nth(1).inner_text() == sought)


def test_a_report_on_a_rare_class_leads_with_it_and_says_what_it_is_of(browser, tmp_path):
    pq.write_table(pa.table(loans()), path := tmp_path / "loans.parquet")
    costs = {"bad": {"good": 10}}
    found = deciban.evaluate(path, folds=2, costs=costs, report=tmp_path / "report.html")
    with opened(browser, tmp_path / "report.html") as page:
        keys = [row.get_attribute("data-metric") for row in page.locator("[data-metric]").all()]
        assert keys == ["cost", "average_precision", "roc_auc", "log_loss", "kappa", "accuracy"]
        assert f"finds {found.recall[0]:.1%} of them" in page.locator(".lead").inner_text()
        assert page.locator(".best th").inner_text().startswith(f"{found.best_threshold:.3g}")
        assert "10 for calling bad good" in " ".join(page.locator("main").inner_text().split())
        origin = page.locator(".origin").inner_text()
        for fact in ("loans.parquet", "2024-03-01 to 2024-09-16", f"deciban {deciban.__version__}"):
            assert fact in origin
        assert str(tmp_path) not in origin
        trades = page.locator(".plot", has_text="trade").first.inner_text()
        assert all(f"t{rare} " in trades for rare in range(150, 154))
