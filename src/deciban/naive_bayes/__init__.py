"""scikit-learn classifiers: five that replace `sklearn.naive_bayes`, and the tuned model."""

from deciban.naive_bayes.bags import BernoulliNB, ComplementNB, MultinomialNB
from deciban.naive_bayes.categorical import CategoricalNB
from deciban.naive_bayes.gaussian import GaussianNB
from deciban.naive_bayes.mixed import NaiveBayes

__all__ = [
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "GaussianNB",
    "MultinomialNB",
    "NaiveBayes",
]
