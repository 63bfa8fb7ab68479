"""The peer for plain tables: pandas, OrdinalEncoder, CategoricalNB and GaussianNB.

Run as a program, it trains on a CSV file.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.preprocessing import OrdinalEncoder


class Glued:
    def fit(self, frame):
        features, labels = frame.iloc[:, :-1], frame.iloc[:, -1]
        self.numbers = list(features.select_dtypes("number"))
        self.words = [name for name in features if name not in self.numbers]
        self.encoder = OrdinalEncoder()
        codes = self.encoder.fit_transform(features[self.words].fillna("?"))
        self.categorical = CategoricalNB().fit(codes, labels)
        self.gaussian = GaussianNB().fit(features[self.numbers], labels)
        return self

    def predict_proba(self, frame):
        codes = self.encoder.transform(frame[self.words].fillna("?"))
        scores = self.categorical.predict_joint_log_proba(codes)
        scores += self.gaussian.predict_joint_log_proba(frame[self.numbers])
        return softmax(scores - np.log(self.gaussian.class_prior_), 1)


if __name__ == "__main__":
    Glued().fit(pd.read_csv(sys.argv[1]))
