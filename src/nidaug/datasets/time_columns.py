"""Detecting numeric times: Unix times, dates as digits, and times since a capture's start."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from nidaug.datasets.column_names import (
    is_duration_name,
    is_instant_name,
    is_measurement_name,
    is_ordinal_name,
    is_time_name,
)

MIN_DISTINCT_VALUES = 20
_MIN_ROWS = 50
_MIN_CORRELATION = 0.9
_EPOCH_RANGE_SECONDS = (9e8, 4e9)
# By units per second, the fraction of values that must be Unix times. No measurement reaches the
# range of µs or ns, whereas CICFlowMeter mixes such times into its idle statistics.
_MIN_EPOCH_FRACTIONS = {1: 0.5, 1e3: 0.5, 1e6: 0.05, 1e9: 0.05}
_SPREADSHEET_DATE_RANGE = (36_000, 51_000)
_DIGIT_DATE = r"(199|20[0-3])\d(0[1-9]|1[0-2])([0-2]\d|3[01])(\d{4}|\d{6}|\d{9})?"


def is_timestamp(sample: pd.Series) -> bool:
    """Return whether the numbers `sample` are absolute times, ignoring outliers and placeholders.

    Without a time name, the values must also vary, within a span of some years.
    """
    if not sample.max() >= _SPREADSHEET_DATE_RANGE[0]:
        return False
    values = sample[sample > 0].astype(float)  # 0 and -1 are placeholders for a missing value
    has_time_name, is_measurement = is_time_name(sample.name), is_measurement_name(sample.name)
    array, (start, end) = values.to_numpy(), _EPOCH_RANGE_SECONDS
    for unit, min_fraction in _MIN_EPOCH_FRACTIONS.items():
        times = values[(start * unit <= array) & (array <= end * unit)]
        if is_measurement and unit == 1:  # sizes in bytes and durations in ns reach this range
            min_fraction = 0.99
        if len(times) >= min_fraction * len(values):
            low, high = times.quantile([0.1, 0.9])
            if has_time_name or (times.nunique() > 2 and high < 1.2 * low):
                return True
    if is_measurement or not (has_time_name or values.nunique() > 2):
        return False
    low, high = values.quantile([0.05, 0.95], interpolation="nearest")
    if _SPREADSHEET_DATE_RANGE[0] <= low <= high <= _SPREADSHEET_DATE_RANGE[1]:
        return bool(high < low + 400 and (values % 1).any())
    return bool(low > 1e7 and values.map("{:.0f}".format).str.fullmatch(_DIGIT_DATE).mean() > 0.9)


def find_relative_times(
    sample: pd.DataFrame, class_indices: np.ndarray, timestamps: Iterable[pd.Series]
) -> list[str]:
    """Return the columns of `sample` that locate a row in the capture, on any scale.

    Args:
        sample: Numeric columns, indexed by row position.
        class_indices: The class of each row of `sample`.
        timestamps: The table's known timestamps, each for some or all rows of `sample`.
    """
    sample = sample.where(np.isfinite(sample))
    names = [
        name
        for name, values in sample.items()
        if (is_ordinal_name(name) or not is_measurement_name(name))
        and values.nunique() >= MIN_DISTINCT_VALUES
    ]
    matches = {name for name in names if is_instant_name(name)}
    if not names or len(sample) < _MIN_ROWS:
        return [name for name in names if name in matches]
    candidates, classes = sample[names], pd.Series(class_indices, sample.index)
    for timestamp in timestamps:
        matches.update(_find_correlated_columns(candidates, timestamp, classes))
    largest_class = candidates[classes == classes.mode()[0]]
    matches.update(
        name for name in names if is_time_name(name) and _is_uniform(largest_class[name])
    )
    # A measurement can pass the next tests too: a file may be sorted by it. Its shape shows that.
    suspects = {
        *_find_correlated_columns(candidates, sample.index.to_series(), classes),
        *_find_increasing_columns(candidates),
        *_find_interval_endpoints(candidates, sample[list(filter(is_duration_name, sample))]),
    }
    matches.update(
        name
        for name in suspects
        if not (_has_tail(largest_class[name]) or _is_wide_ranging(sample[name]))
    )
    return [name for name in names if name in matches]


def _find_correlated_columns(
    candidates: pd.DataFrame, reference: pd.Series, classes: pd.Series
) -> list[str]:
    """Return the `candidates` that have a strong rank correlation with `reference`.

    Ranks are taken within `classes`. Otherwise, every predictive feature would correlate with the
    row order of a file that is sorted by class, and with the times of scheduled attacks.
    """
    reference = reference.dropna()
    if reference.nunique() < MIN_DISTINCT_VALUES:
        return []
    ranks, reference_ranks = (
        (groups.rank() - 0.5) / groups.transform("count")
        for groups in (
            data.groupby(classes) for data in (candidates.loc[reference.index], reference)
        )
    )
    ranks = ranks.loc[:, ranks.nunique() >= MIN_DISTINCT_VALUES]
    return list(ranks.columns[ranks.corrwith(reference_ranks).abs() >= _MIN_CORRELATION])


def _find_increasing_columns(candidates: pd.DataFrame) -> list[str]:
    """Return the `candidates` that increase in almost every row, as in concatenated captures."""
    return list(candidates.columns[(candidates.diff() > 0).mean() >= _MIN_CORRELATION])


def _find_interval_endpoints(candidates: pd.DataFrame, durations: pd.DataFrame) -> list[str]:
    """Return each pair of almost equal `candidates` whose difference ranks as a duration does."""
    if durations.empty:
        return []
    ranks = candidates.rank(pct=True).fillna(0.5)
    correlations = np.atleast_2d(np.corrcoef(ranks, rowvar=False))
    endpoints = []
    for indices in np.argwhere(np.triu(correlations > 0.99, 1)):
        start, end = candidates.columns[indices]
        pairs = durations.assign(difference=candidates[end] - candidates[start])
        if (pairs.corr("spearman")["difference"].drop("difference").abs() > 0.99).any():
            endpoints += [start, end]
    return endpoints


def _is_uniform(values: pd.Series) -> bool:
    """Return whether `values` are evenly spread over their range, as arrival times are."""
    quantiles = values.quantile(np.linspace(0.01, 0.99, 21)).to_numpy()
    expected = np.linspace(quantiles[0], quantiles[-1], len(quantiles))
    return bool(np.abs(quantiles - expected).max() < 0.1 * np.ptp(expected))


def _has_tail(values: pd.Series) -> bool:
    """Return whether the density of `values` falls steadily towards one end, unlike a clock's."""
    levels = np.array([0.4, 0.75, 0.93, 0.995])
    for oriented in (values, -values):
        spacings = np.diff(oriented.quantile(levels)) / np.diff(levels)
        if (spacings[1:] >= 1.25 * spacings[:-1]).all() and spacings[-1] > 3 * spacings[0]:
            return True
    return False


def _is_wide_ranging(values: pd.Series) -> bool:
    """Return whether `values` span three orders of magnitude, as rates and intervals do."""
    low, high = values[values > 0].quantile([0.05, 0.95])
    return bool(high > 1000 * low)
