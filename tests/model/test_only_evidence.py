"""A column that may be an identifier stays where there is nothing else to learn from."""

import pytest

import deciban

pytestmark = pytest.mark.filterwarnings("ignore::deciban.DecibanWarning")


@pytest.mark.parametrize(
    "cells",
    [
        [f"word{row}" for row in range(18)],
        [f"Good {first}{last}" for first in "ABCDEFGH" for last in "aeiouyxz"],
        [2_200_000_000 + row * 37 % 101 for row in range(30)],
    ],
)
def test_it_stays(cells):
    data = {"id": range(len(cells)), "c": cells, "y": [row // 3 % 2 for row in range(len(cells))]}
    assert list(deciban.train(data, plain=True).summary()["left_out"]) == ["id"]


def test_addresses_do_not():
    with pytest.raises(deciban.DecibanError, match="no column to learn from"):
        deciban.train({"c": [f"u{row}@example.org" for row in range(18)], "y": [0, 1] * 9})
