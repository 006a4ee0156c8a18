"""Peer implementations of the tasks: `python benchmarks/scripts.py TASK PATH...`."""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl


def read_table(path: str) -> pl.DataFrame:
    # Inferring from the first rows would fail on a later decimal. Declared types are fastest.
    names = pl.read_csv(path, n_rows=0).columns
    return pl.read_csv(path, schema=dict.fromkeys(names, pl.Float64) | {"Label": pl.String})


def _to_feature_matrix(flows: pl.DataFrame) -> np.ndarray:
    return flows.drop("Label").to_numpy()


def _oversample_classes(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Apply SMOTE with nidaug's default row counts, to the classes that have enough rows."""
    from imblearn.over_sampling import SMOTE

    counts = dict(zip(*np.unique(y, return_counts=True), strict=True))
    target_count = max(counts.values()) // 10
    strategy = {
        name: min(target_count, count + 10_000)
        for name, count in counts.items()
        if 5 < count < target_count
    }
    return SMOTE(sampling_strategy=strategy).fit_resample(np.nan_to_num(X, posinf=0, neginf=0), y)


def augment_table(input_path: str, output_path: str) -> None:
    flows = read_table(input_path)
    X, y = _oversample_classes(_to_feature_matrix(flows), flows["Label"].to_numpy())
    synthetic = pl.DataFrame(X[len(flows) :], flows.columns[:-1], orient="row")
    synthetic = synthetic.with_columns(Label=pl.Series(y[len(flows) :].tolist()))
    pl.concat([flows, synthetic]).write_csv(output_path)


def train_model(input_path: str, model_path: str) -> None:
    from lightgbm import LGBMClassifier
    from sklearn.metrics import classification_report
    from sklearn.model_selection import train_test_split

    flows = read_table(input_path)
    X, X_test, y, y_test = train_test_split(
        _to_feature_matrix(flows), flows["Label"].to_numpy(), test_size=0.3
    )
    classifier = LGBMClassifier(
        class_weight="balanced", reg_lambda=1, min_child_samples=5, colsample_bytree=0.5, verbose=-1
    ).fit(*_oversample_classes(X, y))
    print(classification_report(y_test, classifier.predict(X_test), zero_division=0))
    model = [classifier.classes_.tolist(), classifier.booster_.model_to_string()]
    Path(model_path).write_text(json.dumps(model))


def predict_classes(model_path: str, input_path: str, output_path: str) -> None:
    from lightgbm import Booster

    classes, model_text = json.loads(Path(model_path).read_text())
    flows = read_table(input_path)
    probabilities = Booster(model_str=model_text).predict(_to_feature_matrix(flows))
    columns = pl.DataFrame(probabilities.round(6), [f"probability_{name}" for name in classes])
    predicted = pl.Series(classes).gather(probabilities.argmax(axis=1))
    flows.with_columns(columns, predicted=predicted).write_csv(output_path)


if __name__ == "__main__":
    tasks = {"augment": augment_table, "train": train_model, "predict": predict_classes}
    tasks[sys.argv[1]](*sys.argv[2:])
