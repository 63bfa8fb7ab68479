"""The families by the names that a model file gives them."""

from typing import Any

from deciban.families.bag import Bag
from deciban.families.base import Terms
from deciban.families.binned import Binned
from deciban.families.categorical import Categorical
from deciban.families.gaussian import Gaussian
from deciban.families.joint import Joint
from deciban.families.poisson import Poisson
from deciban.families.text import TextView

AnyTerms = Terms[Any, Any]

FAMILIES: dict[str, type[AnyTerms]] = {
    "categorical": Categorical,
    "gaussian": Gaussian,
    "poisson": Poisson,
    "binned": Binned,
    "kernel": Binned,
    "multinomial": Bag,
    "bernoulli": Bag,
    "complement": Bag,
    "text": TextView,
    "joint": Joint,
}
