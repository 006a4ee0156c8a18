"""The HTML report of one run."""

from pathlib import Path
from typing import Any

from nidaug.reporting.baseline_comparison import build_comparison_table, format_conclusion
from nidaug.reporting.metric_tables import (
    THRESHOLD_FREE_CAPTION,
    UNSEEN_ATTACK_CAPTION,
    build_class_table,
    build_fidelity_table,
    build_importance_table,
    build_overall_table,
    build_unseen_attack_table,
    format_headline,
)
from nidaug.reporting.page import Section, write_page

_FIDELITY_CAPTION = (
    "Measured against held-out real rows. A classifier two-sample test (C2ST) AUC of 0.5 means "
    "that the two sets are indistinguishable. A distance to the closest training record (DCR) far "
    "below that of the held-out rows indicates near-copies, unless the held-out rows are of attack "
    "types absent from training."
)
_IMPORTANCE_CAPTION = (
    "Each feature's fraction of the attribution for a class's training rows. A feature that "
    "describes the test bed and not the attack, such as a port or a TTL, leaks the label: exclude "
    "it with data.drop."
)
_ROC_CAPTION = "Any attack against normal traffic, and each attack class against the rest."
_PROJECTION_CAPTION = (
    "The first two principal components of quantile-scaled training rows, fitted for each class on "
    "its real rows and equally many other rows. Good synthetic rows overlap the real ones."
)
_DISTRIBUTION_CAPTION = "Empirical CDFs, on a log axis, of the columns with the most unique values."
_MAX_REALISTIC_C2ST_AUC = 0.9


def write_run_report(
    path: Path, metrics: dict[str, Any], plots: dict[str, bytes], notes: list[str]
) -> None:
    """Write the report of `task=train` or `task=augment`.

    Args:
        path: The HTML file to write.
        metrics: The content of `metrics.json`, which has no detection metrics for `task=augment`.
        plots: PNG images by name.
        notes: The lines of the run log.
    """
    has_detector = "per_class" in metrics
    comparison = build_comparison_table(metrics) if "weighted_lightgbm" in metrics else None
    unseen_attacks = build_unseen_attack_table(metrics.get("unseen", {}))
    importances = build_importance_table(metrics.get("telling_features", {}))
    fidelity = build_fidelity_table(metrics["fidelity"])
    sections = [
        Section("Comparison with the baseline", comparison, THRESHOLD_FREE_CAPTION),
        Section("Per class", build_class_table(metrics) if has_detector else None),
        Section("Unseen attacks", unseen_attacks, UNSEEN_ATTACK_CAPTION),
        Section("Overall", build_overall_table({"This run": metrics}) if has_detector else None),
        Section("Feature importance", importances, _IMPORTANCE_CAPTION),
        Section("Confusion matrix", plots.get("confusion")),
        Section("Precision-recall curves", plots.get("precision_recall"), "One class vs. rest."),
        Section("ROC curves", plots.get("roc"), _ROC_CAPTION),
        Section("Fidelity of the synthetic rows", fidelity, _FIDELITY_CAPTION),
        Section("PCA of real and synthetic rows", plots.get("map"), _PROJECTION_CAPTION),
        Section("Marginal distributions", plots.get("distributions"), _DISTRIBUTION_CAPTION),
        Section("Losses", plots.get("losses")),
        Section("Run log", notes),
    ]
    conclusions = _summarize_detection(metrics) if has_detector else []
    title = f"{metrics['method']} on {metrics['data']}"
    write_page(path, title, conclusions + _summarize_augmentation(metrics), sections)


def _summarize_detection(metrics: dict[str, Any]) -> list[str]:
    per_class = metrics["per_class"]
    test_classes = [name for name in per_class if per_class[name]["support"]]
    training_classes = [name for name in test_classes if name in metrics["rows"]["train"]]
    worst_class = min(training_classes or test_classes, key=lambda name: per_class[name]["recall"])
    recall, support = per_class[worst_class]["recall"], per_class[worst_class]["support"]
    # The baseline's variant selects both estimators, so it conflicts with an override of either.
    sweep = "-m seed=0,1,2,3,4 " + (
        "variant=weighted_lightgbm,full"
        if metrics["method"] == "cross_class + recommended"
        else "compare=true"
    )
    return [
        format_headline(metrics),
        f"Lowest recall: {worst_class}, with {round(recall * support):,} of {support:,} test rows.",
        format_conclusion(metrics)
        if "weighted_lightgbm" in metrics
        else "This run has no baseline. compare=true compares it with class-weighted LightGBM.",
        f"These results are from one split and one seed. For a confidence interval, add {sweep}.",
    ]


def _summarize_augmentation(metrics: dict[str, Any]) -> list[str]:
    counts = ", ".join(f"{count:,} {name}" for name, count in metrics["rows"]["synthetic"].items())
    lines = [f"Synthetic rows added: {counts or 'none'}.", *metrics["fallbacks"]]
    if unrealistic_classes := [
        name
        for name, fidelity in metrics["fidelity"].items()
        if (fidelity["auc"] or 0) > _MAX_REALISTIC_C2ST_AUC
    ]:
        lines.append(
            f"The synthetic rows of {', '.join(unrealistic_classes)} are easy to distinguish from "
            "held-out real rows: they may help to train a detector, but are not realistic traffic."
        )
    return lines
