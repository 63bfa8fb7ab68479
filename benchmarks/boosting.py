"""LightGBM as the peer on larger tables, with the settings that are recorded with the data."""

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa


def frames(train, test, parts=("hour", "day_of_week", "month"), *, raw=True):
    """Both tables' columns as it takes them, with some calendar parts for each date.

    `raw` keeps the date itself too, which helps where the test rows are not later ones.
    """
    frame = pa.concat_tables([train, test]).drop_columns("label").to_pandas()
    for name in list(frame.select_dtypes(["datetime", "datetimetz"])):
        dates = frame.pop(name)
        added = {f"{part}_of_{name}": getattr(dates.dt, part) for part in parts}
        frame = frame.assign(**added, **{name: dates.astype("int64")} if raw else {})
    texts = [name for name, cells in frame.items() if not pd.api.types.is_numeric_dtype(cells)]
    frame = frame.astype(dict.fromkeys(texts, "category"))
    return frame[: len(train)], frame[len(train) :]


def fitted(frame, labels):
    """The classes, and a model that stopped early on the last 15% of the rows."""
    cut, (classes, labels) = int(0.85 * len(frame)), np.unique(labels, return_inverse=True)
    peer = lightgbm.LGBMClassifier(
        n_estimators=1000, learning_rate=0.05, colsample_bytree=0.8, reg_lambda=1, verbose=-1
    )
    return classes.tolist(), peer.fit(
        frame[:cut],
        labels[:cut],
        eval_X=frame[cut:],
        eval_y=labels[cut:],
        callbacks=[lightgbm.early_stopping(30, verbose=False)],
    )
