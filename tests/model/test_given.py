"""`given` is a class as the model writes it."""

import pytest

import deciban


@pytest.mark.parametrize(
    ("own", "other"),
    [
        (["f", "t"], [False, True]),
        (["N", "Y"], ["false", "true"]),
        (["no", "yes"], [0, 1]),
        ([False, True], [0, 1]),
        ([0, 1], [False, True]),
        (["bad", "good"], [["bad"], ["good"]]),
    ],
)
def test_given_is_the_models_own_class(own, other):
    model = deciban.train({"x": ["u", "v"], "y": own}, plain=True)
    scored = model.predict_batches({"x": ["u", "v", "v"], "y": [*other, None]}).read_all()
    assert repr(scored["given"].to_pylist()) == repr([*own, None])
