"""The peer of `serving`: FastAPI around a scikit-learn pipeline, as tutorials write it."""

import adult
import pandas as pd
from fastapi import FastAPI
from pydantic import create_model
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

frame = adult.table(48_842).to_pandas()
features, labels = frame.iloc[:, :-1], frame.iloc[:, -1]
encoder = make_column_transformer(
    (
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        make_column_selector(dtype_exclude="number"),
    ),
    remainder="passthrough",
)
pipeline = make_pipeline(encoder, HistGradientBoostingClassifier()).fit(features, labels)
numbers = features.select_dtypes("number").columns
Row = create_model(
    "Row", **{name: (float if name in numbers else str | None, ...) for name in features}
)
app = FastAPI()


@app.get("/health")
async def health():
    return {"status": "ok"}


@app.post("/predict")
async def predict(row: Row):
    shares = pipeline.predict_proba(pd.DataFrame([row.model_dump()]))[0]
    return {
        "prediction": pipeline.classes_[shares.argmax()],
        "probabilities": dict(zip(pipeline.classes_, shares.tolist(), strict=True)),
    }
