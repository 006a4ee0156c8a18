"""Benchmark of the cross-class sampler against CTGAN, and of post-processing against pandas."""

from copy import copy
from functools import partial

import numpy as np
import pandas as pd
from ctgan import CTGAN

from benchmarks.inputs import load_dataset
from benchmarks.profiler import Profiler
from nidaug import CrossClassSampler
from nidaug.datasets.hashing import hash_rows

_FIT_STAGE = "Fit on NSL-KDD's rare classes and sample 4,000 rows"
_ROW_COUNTS = (1000, 100_000)
_POSTPROCESS_STAGE = "Post-processing of 100,000 rows"


def _add_noise(features: pd.DataFrame) -> pd.DataFrame:
    rows, rng = features[:100_000].copy(), np.random.default_rng(0)
    numeric = rows.select_dtypes("number").columns
    rows[numeric] = rows[numeric] * rng.lognormal(0, 0.1, rows[numeric].shape)
    return rows


def measure_nidaug(profiler: Profiler) -> None:
    train = load_dataset("nslkdd").train
    sampler = CrossClassSampler(sampling_strategy={"U2R": 1052, "R2L": 3995}, random_state=0)
    profiler.measure_call(_FIT_STAGE, partial(sampler.fit_resample, train.features, train.labels))
    for row_count in _ROW_COUNTS:
        # Sample from a copy, since a sampler rejects rows that it has already generated.
        profiler.measure_call(
            f"Sample {row_count:,} R2L rows",
            lambda count=row_count: copy(sampler).sample("R2L", count),
        )
    feature_matrix = sampler.schema_.to_matrix(_add_noise(train.features))

    def postprocess_rows():
        valid_rows = sampler._postprocess_rows(feature_matrix, sampler.target_indices_[0])
        hashes = pd.Index(hash_rows(valid_rows))
        return valid_rows[~(hashes.duplicated() | hashes.isin(sampler.real_hashes_))]

    profiler.measure_call(_POSTPROCESS_STAGE, postprocess_rows)


def measure_peer(profiler: Profiler) -> None:
    train, model = load_dataset("nslkdd").train, CTGAN(epochs=300)
    real = train.features
    rare = real.assign(label=train.labels)[np.isin(train.labels, ["U2R", "R2L"])]
    discrete_columns = list(rare.select_dtypes(exclude="number"))
    profiler.measure_call(
        _FIT_STAGE, lambda: (model.fit(rare, discrete_columns), model.sample(4000))
    )
    for row_count in _ROW_COUNTS:  # rows of other classes count too, which favors CTGAN
        profiler.measure_call(f"Sample {row_count:,} R2L rows", partial(model.sample, row_count))
    noisy, numeric = _add_noise(real), real.select_dtypes("number")

    def postprocess_rows():  # omits inter-column constraints, which favors pandas
        clipped = noisy[numeric.columns].clip(numeric.min(), numeric.max(), axis=1)
        rows = noisy.assign(**clipped.round(2).astype(numeric.dtypes))
        merged = rows.drop_duplicates().merge(real.drop_duplicates(), how="left", indicator=True)
        return merged[merged["_merge"] == "left_only"]

    profiler.measure_call(_POSTPROCESS_STAGE, postprocess_rows)
