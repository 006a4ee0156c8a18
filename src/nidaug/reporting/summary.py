"""Aggregation of a sweep's jobs into comparison tables and conclusions."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from nidaug.errors import InputError
from nidaug.evaluation.statistics import CONFIDENCE, aggregate_over_datasets, aggregate_over_seeds
from nidaug.reporting.metric_tables import (
    HEADLINE_METRICS,
    METRIC_LABELS,
    THRESHOLD_FREE_CAPTION,
    THRESHOLD_FREE_METRICS,
    UNSEEN_ATTACK_CAPTION,
    UNSEEN_ATTACK_METRICS,
    build_fidelity_table,
    format_number,
    format_percent,
)
from nidaug.reporting.run_directory import (
    METRICS_FILE,
    JobDirectory,
    format_variant_name,
    list_job_directories,
    read_search_result,
)

_DATASET_KEYS = ("data", "data.hold_out")
# Jobs that differ in one of these are scored on other rows, so neither is the other's baseline.
_TEST_SET_KEYS = (
    *_DATASET_KEYS,
    *("data.path", "data.test_path", "data.label", "data.labels", "data.simulated_rows"),
    *("data.test_size", "data.split_seed", "data.time", "data.validation", "data.binary"),
)
_CONCLUSION_METRICS = {
    "macro_f1": "macro-F1",
    "rare_average_precision": "minority-class AP",
    "unseen_detection_at_budget": "unseen-attack detection rate at equal FPR",
}
_DIFFERENCE_METRICS = ("macro_f1", "rare_recall", "false_alarm_rate")
_POOLED_TITLE, _COMPARISON_TITLE = "Over all datasets", "Comparison"
_EQUAL_FPR_TITLE, _UNSEEN_TITLE = "At equal FPR", "Unseen attacks"
# The main tables are also printed to the terminal.
MAIN_TABLE_CAPTIONS = {
    _POOLED_TITLE: "The minority-class miss rate at equal FPR, and 1 − AP, as ratios to the "
    "baseline's. They are geometric means over the datasets, and below 1 is better.",
    _COMPARISON_TITLE: "Percentages, as mean ± standard deviation over seeds. Δ is the paired "
    f"difference from the baseline, with its {CONFIDENCE:.0%} confidence interval.",
    _EQUAL_FPR_TITLE: THRESHOLD_FREE_CAPTION,
    _UNSEEN_TITLE: UNSEEN_ATTACK_CAPTION,
}


@dataclass(frozen=True)
class Summary:
    """The aggregated results of a sweep.

    Attributes:
        title: The names of the sweep and of its datasets.
        metrics: The result of `aggregate_over_seeds`, with one row per variant and metric.
        metric_labels: The display label of each metric.
        failures: One line per failed job.
        stale_jobs: One line per job that ran on an earlier version of its data.
        runs: The content of each `metrics.json`, by variant and seed.
        overrides: The overrides that distinguish each variant.
        search_result: The result of a hyperparameter search, empty for any other sweep.
    """

    title: str
    metrics: pd.DataFrame
    metric_labels: dict[str, str]
    failures: list[str]
    stale_jobs: list[str]
    runs: dict[str, dict[int, dict[str, Any]]]
    overrides: dict[str, dict[str, str]]
    search_result: dict[str, Any]

    @cached_property
    def methods(self) -> dict[str, str]:
        """Each variant's name without its dataset. Empty unless the sweep has several datasets.

        Each value of `data.hold_out` counts as a separate dataset.
        """
        pairs = self.metrics[["variant", "baseline"]].to_numpy() if len(self.metrics) else ()
        datasets = {
            variant: [overrides[key] for key in _DATASET_KEYS if key in overrides]
            for variant, overrides in self.overrides.items()
        }
        if not all(datasets.values()) or any(
            datasets.get(baseline, datasets[variant]) != datasets[variant]
            for variant, baseline in pairs
        ):
            return {}
        return {variant: self._format_name(variant, _DATASET_KEYS) for variant in datasets}

    def _format_name(self, variant: str, excluded_keys: Sequence[str]) -> str:
        overrides = self.overrides[variant].items()
        return format_variant_name(
            {key: value for key, value in overrides if key not in excluded_keys}
        )

    def compute_learning_curves(self) -> pd.DataFrame:
        """Return the mean label count and miss rate after each round of active learning."""
        keys = ["setting", "method", "round"]
        points = []
        for variant, runs in self.runs.items():
            setting = self._format_name(variant, ["variant"])
            method = self.overrides[variant].get("variant", variant)
            for curve in filter(None, (metrics.get("labelling") for metrics in runs.values())):
                rounds = enumerate(zip(*curve.values(), strict=True))
                points += [(setting, method, index, *values) for index, values in rounds]
        table = pd.DataFrame(points, columns=[*keys, "label_count", "recall"])
        means = table.astype({"recall": float}).groupby(keys, sort=False).mean().reset_index()
        return means.assign(miss_rate=1 - means.pop("recall"))

    @property
    def best_row(self) -> pd.Series:
        """The macro-F1 row of the variant with the highest mean."""
        return self.metrics.loc[self.metrics.query("metric == 'macro_f1'")["mean"].idxmax()]

    def build_table(self, metrics: Sequence[str], differences: Sequence[str] = ()) -> pd.DataFrame:
        """Tabulate the variants, omitting metrics that no job has. Empty if that is all of them.

        Args:
            metrics: The metrics to show as mean ± standard deviation.
            differences: The metrics to show as paired differences from the baseline.
        """
        available = set(self.metrics["metric"][self.metrics["seeds"] > 0])
        metrics = [key for key in metrics if key in available]
        # The trials of a search have no baseline.
        differences = [key for key in differences if key in available and not self.search_result]
        rows = []
        for variant, group in self.metrics.groupby("variant", sort=False):
            by_metric = group.set_index("metric").loc
            row = {"Variant": variant, "Seeds": str(group["seeds"].max())}
            row |= {self.metric_labels[key]: _format_mean(by_metric[key]) for key in metrics}
            for key in differences:
                row[f"Δ {self.metric_labels[key]}"] = _format_difference(by_metric[key])
            rows.append(row)
        return pd.DataFrame(rows if metrics else [])

    def build_tables(self) -> dict[str, pd.DataFrame]:
        """Build all non-empty tables, by title."""
        main_metrics = (*HEADLINE_METRICS, *THRESHOLD_FREE_METRICS, *UNSEEN_ATTACK_METRICS)
        recalls = [
            key for key in self.metric_labels if key not in METRIC_LABELS and not self.methods
        ]
        tables = {
            _POOLED_TITLE: self._build_pooled_table(),
            _COMPARISON_TITLE: self.build_table(HEADLINE_METRICS, _DIFFERENCE_METRICS),
            _EQUAL_FPR_TITLE: self.build_table(THRESHOLD_FREE_METRICS, THRESHOLD_FREE_METRICS),
            _UNSEEN_TITLE: self.build_table(UNSEEN_ATTACK_METRICS, UNSEEN_ATTACK_METRICS),
            "Other metrics": self.build_table(
                [key for key in METRIC_LABELS if key not in main_metrics]
            ),
            "Recall per class": self.build_table(recalls),
            "Fidelity of the synthetic rows": build_fidelity_table(self._average_fidelity()),
        }
        return {title: table for title, table in tables.items() if len(table)}

    def _build_pooled_table(self) -> pd.DataFrame:
        if not self.methods:
            return pd.DataFrame()
        return pd.DataFrame(
            {
                "Variant": method,
                "Datasets": f"{row['dataset_count']:.0f}",
                "Miss-rate ratio": format_number(row["miss_rate_ratio"]),
                "1 − AP": format_number(row["ap_error_ratio"]),
                "Worst Δ Macro-F1": format_percent(row["min_macro_f1_difference"], "+"),
                "Worst Δ FPR": format_percent(row["max_fpr_difference"], "+"),
            }
            for method, row in aggregate_over_datasets(self.metrics, self.methods).iterrows()
        )

    def sum_confusion_matrices(self, variant: str) -> pd.DataFrame:
        """Return the confusion matrix of `variant`, summed over its seeds."""
        matrices = (
            pd.DataFrame(record["counts"], record["classes"], record["classes"])
            for record in (metrics["confusion"] for metrics in self.runs[variant].values())
        )
        total = pd.concat(matrices).groupby(level=0, sort=False).sum()
        return total[total.index].astype(int)

    def _average_fidelity(self) -> dict[str, dict[str, float | None]]:
        records = defaultdict(list)
        for variant, runs in self.runs.items():
            for metrics in runs.values():
                for class_name, fidelity in metrics.get("fidelity", {}).items():
                    records[f"{variant}: {class_name}"].append(fidelity)
        return {key: dict(pd.DataFrame(rows, dtype=float).mean()) for key, rows in records.items()}

    def format_conclusions(self) -> list[str]:
        """Return sentences that state which variants differ significantly from their baseline."""
        lines = [f"{len(self.failures)} jobs failed and are excluded."] if self.failures else []
        if self.stale_jobs:
            lines.append(f"{len(self.stale_jobs)} jobs ran on other data and are excluded.")
        if self.metrics.empty:
            return lines
        if self.search_result:
            return lines + _format_search_result(**self.search_result)
        if not self.methods:
            variant, mean = self.best_row[["variant", "mean"]]
            lines.append(f"The highest mean macro-F1 is {format_percent(mean)}%, with {variant}.")
        if self.metrics["seeds"].max() == 1:
            lines.append("One seed gives no interval to test a difference with. Add seed=0,1,2.")
        for metric, label in _CONCLUSION_METRICS.items():
            rows = self.metrics[self.metrics["metric"] == metric]
            intervals = rows.dropna(subset="low")
            is_higher, is_lower = intervals["low"] > 0, intervals["high"] < 0
            is_significant = is_higher | is_lower
            outcomes = {
                f"Higher {label} than the baseline": is_higher,
                f"Lower {label} than the baseline": is_lower,
            }
            # Over several datasets, this line would only count the remaining ones, or those for
            # which the metric is defined.
            if not (self.methods and (is_significant.any() or not rows["seeds"].all())):
                outcomes[f"No significant difference in {label} with these seeds"] = ~is_significant
            lines += [
                f"{outcome}: {self._format_variants(intervals['variant'], mask)}."
                for outcome, mask in outcomes.items()
                if mask.any()
            ]
        return lines

    def _format_variants(self, variants: pd.Series, mask: pd.Series) -> str:
        if not self.methods:
            return "; ".join(variants[mask])
        counts = mask.groupby(variants.map(self.methods), sort=False).agg(["sum", "size"])
        return "; ".join(
            f"{method} on {count} of {total} datasets"
            for method, count, total in counts.itertuples()
            if count
        )


def build_summary(sweep_directory: Path, baseline: str | None = None) -> Summary:
    """Aggregate a sweep's jobs into variants, by the overrides that differ other than the seed.

    Args:
        sweep_directory: The parent of the job directories.
        baseline: The override value that selects the baseline. Defaults to the sweep's own.
    """
    jobs = list_job_directories(sweep_directory)
    if not jobs:
        raise InputError(
            f"input must be a sweep directory, but {sweep_directory} has no job directories."
        )
    stale_jobs = _find_stale_jobs(jobs)
    stale_lines = [
        f"{job.path.name}: stale, since its data has changed. Run it again to include it."
        for job in stale_jobs
    ]
    jobs = [job for job in jobs if job not in stale_jobs]
    overrides = pd.DataFrame([job.record["overrides"] for job in jobs], range(len(jobs)))
    overrides = overrides.drop(columns="seed", errors="ignore").fillna("default")
    overrides = overrides.loc[:, overrides.nunique() > 1]
    job_overrides = [dict(row) for _, row in overrides.iterrows()]
    candidates = (baseline, jobs[-1].record["baseline"], "none")
    baseline_value = next(value for value in candidates if value is not None)
    baseline_overrides = _find_baseline_overrides(overrides, str(baseline_value))

    rows, failures, labels, datasets = [], [], dict(METRIC_LABELS), set()
    runs: dict[str, dict[int, dict[str, Any]]] = {}
    for job, variant_overrides in zip(jobs, job_overrides, strict=True):
        variant, seed, metrics = (
            format_variant_name(variant_overrides),
            job.record["seed"],
            job.metrics,
        )
        if metrics is None:
            reason = job.read_failure().splitlines()[0]
            failures.append(f"{variant}, seed {seed} ({job.path.name}): {reason}")
        elif "per_class" in metrics and seed not in runs.setdefault(variant, {}):
            runs[variant][seed] = metrics
            datasets.add(metrics["data"])
            row = {"variant": variant, "seed": seed}
            row["baseline"] = format_variant_name(variant_overrides | baseline_overrides)
            for class_name, class_metrics in metrics["per_class"].items():
                if class_metrics["support"]:
                    row[f"recall of {class_name}"] = class_metrics["recall"]
                    labels[f"recall of {class_name}"] = class_name
            rows.append(row | {key: metrics.get(key) for key in METRIC_LABELS})
    for row in rows:  # as when two experiments read different files
        job_metrics = runs[row["variant"]][row["seed"]]
        baseline_metrics = runs.get(row["baseline"], {}).get(row["seed"], job_metrics)
        if baseline_metrics.get("checksums") != job_metrics.get("checksums"):
            row["baseline"] = row["variant"]
    aggregated = aggregate_over_seeds(pd.DataFrame(rows), list(labels)) if rows else pd.DataFrame()
    search = read_search_result(sweep_directory)
    title = "Search" if search else jobs[0].record["sweep"]
    title += f" on {'; '.join(sorted(datasets))}" if datasets else ""
    by_variant = {format_variant_name(item): item for item in job_overrides}
    return Summary(title, aggregated, labels, failures, stale_lines, runs, by_variant, search)


def _format_search_result(
    objective: str, best_value: float, to_test: list[str], **_: Any
) -> list[str]:
    return [
        f"The best trial's {METRIC_LABELS[objective]} is {format_percent(best_value)}% on "
        "validation rows. Selecting the best of many trials biases this estimate.",
        f"To evaluate it once on the test rows: nidaug {shlex.join(to_test)}",
    ]


def _find_baseline_overrides(overrides: pd.DataFrame, value: str) -> dict[str, str]:
    """Return the override that has `value`, or else the first job's, other than its data's."""
    for key, values in overrides.items():
        if (values == value).any():
            return {key: value}
    return {key: value for key, value in overrides.iloc[0].items() if key not in _TEST_SET_KEYS}


def _find_stale_jobs(jobs: list[JobDirectory]) -> list[JobDirectory]:
    """Return the jobs that read the same paths as a later job, but other content."""
    latest_checksums: dict[str, Any] = {}
    stale_jobs = []
    finished_jobs = [job for job in jobs if job.metrics]
    finished_jobs.sort(key=lambda job: (job.path / METRICS_FILE).stat().st_mtime_ns, reverse=True)
    for job in finished_jobs:
        data, checksums = job.read_config().get("data", {}), (job.metrics or {}).get("checksums")
        paths = repr([data.get(key) for key in ("name", "path", "test_path", "labels")])
        if latest_checksums.setdefault(paths, checksums) != checksums:
            stale_jobs.append(job)
    return stale_jobs


def _format_mean(row: pd.Series) -> str:
    std = f" ± {format_percent(row['std'])}" if row["seeds"] > 1 else ""
    return format_percent(row["mean"]) + std


def _format_difference(row: pd.Series) -> str:
    if row["variant"] == row["baseline"]:
        return "baseline"
    interval = f" [{format_percent(row['low'], '+')}, {format_percent(row['high'], '+')}]"
    return format_percent(row["difference"], "+") + (interval if pd.notna(row["low"]) else "")
