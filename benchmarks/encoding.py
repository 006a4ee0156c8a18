"""Benchmark of the VGM encoder against ctgan's DataTransformer."""

from functools import partial

import numpy as np
from ctgan.data_transformer import DataTransformer

from benchmarks.inputs import load_dataset
from benchmarks.profiler import Profiler
from nidaug.datasets.sampling import compute_balanced_weights
from nidaug.encoding.codecs import ModeCodec
from nidaug.encoding.encoder import RowEncoder
from nidaug.encoding.mixture import Mixture
from nidaug.encoding.schema import Schema


def _load_inputs():
    """Yield each input's title, training flows and held-out features."""
    nsl, cic = load_dataset("nslkdd"), load_dataset("cicids2017")
    for name, data, row_count in (
        ("NSL-KDD", nsl, 1000),
        ("NSL-KDD", nsl, 20_000),
        ("CIC", cic, 10_000),
    ):
        indices = np.random.default_rng(0).choice(len(data.train.labels), row_count, replace=False)
        yield f"{row_count:,} {name} rows", data.train.take(indices), data.test.features[:row_count]


def _format_log_likelihood(mixtures: dict[str, Mixture], held_out) -> str:
    """Format the mean and, being robust to outliers, the median log-likelihood over columns."""
    means = [
        mixture.compute_log_density(held_out[name].to_numpy(float)).mean()
        for name, mixture in mixtures.items()
    ]
    return f"mean {np.mean(means):.3f}, median {np.median(means):.3f} over {len(means)} columns"


def _find_mixture_columns(frame) -> list[str]:
    """Return the columns to which both implementations fit a mixture."""
    columns = Schema.fit(frame).columns
    return [column.name for column in columns if not column.nominal and column.low < column.high]


def _fit_encoder(features):
    schema = Schema.fit(features)
    feature_matrix = schema.to_matrix(features)
    return schema, feature_matrix, RowEncoder.fit(feature_matrix, schema, "vgm")


def _encode_rows(schema, encoder, features):
    return encoder.encode(schema.to_matrix(features))


def _decode_rows(schema, encoder, encoded):
    return schema.to_frame(schema.clip_and_round(encoder.decode(encoded, np.random.default_rng(0))))


def measure_nidaug(profiler: Profiler) -> None:
    for title, train, held_out in _load_inputs():
        profiler.measure_call(f"VGM fit, {title}", partial(_fit_encoder, train.features))
        schema, feature_matrix, encoder = _fit_encoder(train.features)
        encode = partial(_encode_rows, schema, encoder, held_out)
        profiler.measure_call(f"Encode {title}", encode)
        decode = partial(_decode_rows, schema, encoder, encode())
        profiler.measure_call(f"Decode {title}", decode)
        weights = compute_balanced_weights(np.unique(train.labels, return_inverse=True)[1])
        weighted_encoder = RowEncoder.fit(feature_matrix, schema, "vgm", weights=weights)
        for description, fitted_encoder in (
            ("nidaug", encoder),
            ("nidaug, class-weighted", weighted_encoder),
        ):
            codecs = zip(schema.names, fitted_encoder.codecs, strict=True)
            mixtures = {
                name: codec.mixture for name, codec in codecs if isinstance(codec, ModeCodec)
            }
            likelihood = _format_log_likelihood(mixtures, held_out)
            profiler.notes.append(f"Log-likelihood, {title}, {description}: {likelihood}")


def measure_peer(profiler: Profiler) -> None:
    for title, train, held_out in _load_inputs():
        mixture_columns = _find_mixture_columns(train.features)
        transformer = DataTransformer()
        discrete_columns = list(train.features.select_dtypes(exclude="number"))
        profiler.measure_call(
            f"VGM fit, {title}", partial(transformer.fit, train.features, discrete_columns)
        )
        encode = partial(transformer.transform, held_out)
        profiler.measure_call(f"Encode {title}", encode)
        decode = partial(transformer.inverse_transform, encode())
        profiler.measure_call(f"Decode {title}", decode)
        mixtures = {}
        for info in transformer._column_transform_info_list:
            if info.column_name in mixture_columns:
                bgm = info.transform._bgm_transformer
                mixture = Mixture(bgm.weights_, bgm.means_.ravel(), bgm.covariances_.ravel() ** 0.5)
                mixtures[info.column_name] = mixture.select_modes(
                    info.transform.valid_component_indicator
                )
        profiler.notes.append(
            f"Log-likelihood, {title}, ctgan: {_format_log_likelihood(mixtures, held_out)}"
        )
