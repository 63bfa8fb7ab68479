"""Evaluation forward in time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from made_up import orders, with_column
from sklearn.metrics import log_loss

import deciban

ROWS = with_column(orders(1200), "placed", np.random.default_rng(0).permutation(1200) * 1.0)


def by_hand(start, end, **options):
    model = deciban.train(ROWS.filter(pc.field("placed") < start), time="placed", **options)
    later = ROWS.filter((pc.field("placed") >= start) & (pc.field("placed") < end))
    return log_loss(later["late"].to_pylist(), model.predict_proba(later))


@pytest.mark.filterwarnings("ignore::deciban.DecibanWarning")
@pytest.mark.parametrize("plain", [True, False])
def test_each_period_is_scored_by_a_model_of_the_rows_before_it(plain):
    result = deciban.evaluate(ROWS, time="placed", folds=3, plain=plain)
    assert (result.method, result.rows) == ("time", 900)
    spans = [(period["start"], period["end"], period["rows"]) for period in result.periods]
    assert spans == [(300, 599, 300), (600, 899, 300), (900, 1199, 300)]
    losses = [by_hand(start, start + 300, plain=plain) for start in (300, 600, 900)]
    assert [period["log_loss"] for period in result.periods] == pytest.approx(losses)
    assert result.log_loss == pytest.approx(np.mean(losses))


def test_it_foretells_what_random_folds_flatter():
    past, future = orders(), orders(seed=1, days=range(120, 400))
    forward = deciban.evaluate(past, time="placed").log_loss
    later = deciban.evaluate(past, test=future, time="placed")
    assert forward == pytest.approx(later.log_loss, rel=0.1) and not later.periods
    assert deciban.evaluate(past, ignore=["placed"], folds=3).log_loss < 0.85 * later.log_loss


def test_rows_of_one_moment_share_a_period():
    rows = with_column(ROWS, "placed", [0] * 1000 + [1] * 100 + [2] * 100)
    result = deciban.evaluate(rows, time="placed", folds=2, plain=True)
    assert [(period["start"], period["rows"]) for period in result.periods] == [(1, 100), (2, 100)]
    with pytest.raises(deciban.DecibanError, match="3 folds need 4 different times"):
        deciban.evaluate(rows, time="placed", folds=3)


def test_rows_without_a_time_are_left_out_and_told_of():
    untimed = with_column(ROWS[:50], "placed", pa.nulls(50, pa.float64()))
    options = {"time": "placed", "folds": 3, "plain": True}
    with pytest.warns(deciban.DecibanWarning, match="no time for 50 of the rows"):
        result = deciban.evaluate(pa.concat_tables([untimed, ROWS]), **options)
    assert result.log_loss == pytest.approx(deciban.evaluate(ROWS, **options).log_loss)


def test_no_group_is_scored_by_a_model_that_learned_from_it():
    customer = np.arange(1200) % 100
    late = np.random.default_rng(1).random(100)[customer] < 0.5
    rows = {"placed": np.arange(1200), "id": customer, "name": customer.astype(str), "late": late}
    options = {"time": "placed", "plain": True, "families": {"name": "categorical"}}
    assert deciban.evaluate(rows, ignore=["id"], **options).accuracy == 1
    result = deciban.evaluate(rows, group="id", **options)
    assert (
        result.accuracy < 0.65 and sum(period["rows"] for period in result.periods) == result.rows
    )


def test_the_report_plots_the_periods(tmp_path):
    result = deciban.evaluate(orders(1200), time="placed", folds=3, plain=True)
    assert result.to_dict()["periods"] == result.periods
    for period in result.periods:
        assert period["start"] <= period["end"] and period["start"] in result._repr_html_()
