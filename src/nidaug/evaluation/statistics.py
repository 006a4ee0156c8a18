"""Aggregation of metrics over seeds and datasets, and paired comparisons with a baseline."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import stats

CONFIDENCE = 0.95
_MIN_ERROR = 1e-4  # keeps the error ratio finite for a perfect score


def aggregate_over_seeds(runs: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """Return one row per variant and metric, with the mean and standard deviation over seeds.

    `difference` is the mean paired difference from the baseline over their common seeds, and `low`
    and `high` bound its Student's t confidence interval.

    Args:
        runs: One row per run, with the columns `variant`, `baseline`, `seed` and `metrics`.
        metrics: The names of the columns to aggregate.
    """
    by_variant = {
        variant: group.set_index("seed") for variant, group in runs.groupby("variant", sort=False)
    }
    rows = []
    for variant, variant_runs in by_variant.items():
        baseline = variant_runs["baseline"].iloc[0]
        for metric in metrics:
            values = variant_runs[metric].astype(float).dropna()
            row = {"variant": variant, "baseline": baseline, "metric": metric, "seeds": len(values)}
            row |= {"mean": values.mean(), "std": values.std()}
            row |= dict.fromkeys(["difference", "low", "high"], np.nan)
            if baseline != variant and baseline in by_variant:
                differences = values - by_variant[baseline][metric].astype(float)
                row |= _compute_confidence_interval(differences.dropna())
            rows.append(row)
    return pd.DataFrame(rows)


def _compute_confidence_interval(differences: pd.Series) -> dict[str, float]:
    mean = differences.mean()
    if len(differences) < 2:
        return {"difference": mean}
    margin = stats.t.ppf((1 + CONFIDENCE) / 2, len(differences) - 1) * differences.sem()
    return {"difference": mean, "low": mean - margin, "high": mean + margin}


def aggregate_over_datasets(metrics: pd.DataFrame, methods: Mapping[str, str]) -> pd.DataFrame:
    """Compare each method with its baselines over several datasets.

    The error ratios are geometric means, so that an easy dataset weighs as much as a hard one.

    Args:
        metrics: The result of `aggregate_over_seeds`.
        methods: The method name of each variant.
    """
    means = metrics.pivot(index="variant", columns="metric", values="mean")
    pairs = metrics.drop_duplicates("variant").query("variant != baseline and baseline in variant")
    variant, baseline = (
        means.loc[pairs[column]].reset_index(drop=True) for column in ("variant", "baseline")
    )
    log_ratios = np.log((1 - variant).clip(_MIN_ERROR) / (1 - baseline).clip(_MIN_ERROR))
    method_names = pairs["variant"].map(methods).to_numpy()
    error_ratios = np.exp(log_ratios.groupby(method_names, sort=False).mean())
    differences = (variant - baseline).groupby(method_names, sort=False)
    return pd.DataFrame(
        {
            "dataset_count": differences.size(),
            "miss_rate_ratio": error_ratios["rare_recall_at_budget"],
            "ap_error_ratio": error_ratios["rare_average_precision"],
            "min_macro_f1_difference": differences["macro_f1"].min(),
            "max_fpr_difference": differences["false_alarm_rate"].max(),
        }
    )


def compare_macro_recall(
    labels: np.ndarray, is_correct: np.ndarray, is_baseline_correct: np.ndarray
) -> dict[str, float]:
    """Return two detectors' class-averaged recall on the same rows, and their `difference`.

    `low` and `high` bound its confidence interval. Each class has the Bonett-Price interval for
    paired proportions, which is valid for few rows. The distances to their limits add in
    quadrature (the MOVER method).

    Args:
        labels: Each row's class.
        is_correct, is_baseline_correct: The masks of the rows that each detector recalls.
    """
    outcomes = {
        "recall": is_correct,
        "baseline_recall": is_baseline_correct,
        "wins": is_correct & ~is_baseline_correct,
        "losses": is_baseline_correct & ~is_correct,
    }
    by_class = pd.DataFrame(outcomes).groupby(labels)
    rates, adjusted_counts = by_class.mean(), by_class.size() + 2
    wins, losses = ((by_class[key].sum() + 1) / adjusted_counts for key in ("wins", "losses"))
    errors = np.sqrt((wins + losses - (wins - losses) ** 2) / adjusted_counts)
    differences = rates["wins"] - rates["losses"]
    result = {key: rates[key].mean() for key in ("recall", "baseline_recall")}
    result["difference"] = differences.mean()
    for key, sign in (("low", -1), ("high", 1)):
        limits = (wins - losses + sign * stats.norm.ppf((1 + CONFIDENCE) / 2) * errors).clip(-1, 1)
        result[key] = differences.mean() + sign * np.linalg.norm(limits - differences) / len(rates)
    return {key: float(value) for key, value in result.items()}
