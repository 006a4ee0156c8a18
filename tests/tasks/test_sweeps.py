"""Multiruns and their summaries."""

import json
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import FAST_OVERRIDES, run_process

from nidaug.files import CONFIG_DIRECTORY
from nidaug.reporting.run_directory import format_variant_name
from nidaug.reporting.summary import build_summary

DEMO_OVERRIDES = ("data=demo", "data.simulated_rows=600", "hydra.sweep.dir=sweep", *FAST_OVERRIDES)
TREE_SWEEP = ("-m", *DEMO_OVERRIDES, "detector=lightgbm")
GENERATORS = ["smote", "ctgan", "ctabgan", "m2m_vaegan"]
SCARCE_LABEL_VARIANTS = [
    "no_augmentation",
    "class_weights",
    "random",
    "smote",
    "da_cvae",
    "m2m_vaegan",
    "cross_class",
]
SUITE_VARIANTS = ["weighted_lightgbm", "smote_lightgbm", "full"]
LABELLING_VARIANTS = ["weighted_lightgbm", "full", "suggested_labels"]
EXPECTED_VARIANTS = {
    "m2m_sample_sizes": [
        f"{name}, new_rows={row_count}"
        for name in GENERATORS
        for row_count in ("20", "30", "[20,40]", "[10,30]")
    ],
    "m2m_generators": ["no_augmentation", "class_weights", *GENERATORS],
    "m2m_ablation": [
        *("no_augmentation", "without_vgm_or_classifier", "without_vgm", "without_classifier"),
        "full",
    ],
    "cscvae_ablation": ["mc_cvae", "augmentation_only", "costs_only", "full"],
    "cscvae_alpha": [f"detector.alpha={alpha}" for alpha in (0, 0.1, 0.2, 0.3, 0.4, 0.5)],
    "cscvae_oversamplers": ["no_augmentation", "smote", "adasyn", "ctgan", "ctabgan", "da_cvae"],
    "cscvae_binary": ["mc_cvae", "costs_only", "full"],
    "m2m_gap": [
        f"augmenter={name}, {cnn}"
        for name in ("none", "m2m_vaegan")
        for cnn in ("full", "minmax_cnn", "paper_cnn")
    ],
    "unseen_attacks": [
        f"data.hold_out={name}, {method}"
        for name in ("BruteForce", "DoS", "Exfiltration", "Probe")
        for method in ("weighted_lightgbm", "full", "watch_for_unseen")
    ],
    "recommended": ["weighted_lightgbm", "full"],
    "labelling": [
        f"replay.rare_share={fraction}, {name}"
        for fraction in ("null", 0.001)
        for name in LABELLING_VARIANTS
    ],
    "suite": [f"data.cap={cap}, {name}" for cap in (10, 50, "null") for name in SUITE_VARIANTS],
    "scarce_labels": [
        f"data.cap={cap}, {name}" for cap in (5, 10, 50) for name in SCARCE_LABEL_VARIANTS
    ],
}


def read_macro_f1():
    return pd.read_csv("sweep/summary.csv").query("metric == 'macro_f1'").set_index("variant")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(path.stem, marks=[pytest.mark.thorough] * (path.stem != "cscvae_ablation"))
        for path in sorted(CONFIG_DIRECTORY.glob("sweep/[a-z]*.yaml"))
    ],
)
def test_sweep_config_produces_expected_summary(run_cli, name):
    if "ctgan" in str(EXPECTED_VARIANTS[name]) and not find_spec("ctgan"):
        pytest.skip("needs the ctgan extra")
    # The configured row counts are for full-size datasets.
    overrides = ["new_rows=20,30,[20,40],[10,30]" if "sizes" in name else "data.fill_to=40"]
    if name == "m2m_gap":  # whose last variant needs a column of NSL-KDD
        overrides.append("variant=full,minmax_cnn,paper_cnn")
    run_cli("-m", f"sweep={name}", *DEMO_OVERRIDES, *overrides, "seed=0", "trainer.schedule=0.004")
    table = read_macro_f1()
    assert list(table.index) == EXPECTED_VARIANTS[name]
    assert table["mean"].between(0, 1).all()
    assert table["difference"].notna().tolist() == (table.index != table["baseline"]).tolist()
    assert set(table["baseline"]) <= set(table.index)
    assert "One seed gives no interval" in Path("sweep/summary.md").read_text()


def test_failed_jobs_are_reported_and_rerun_skips_finished_jobs(
    run_cli, run_cli_expecting_error, working_directory
):
    sweep = (*TREE_SWEEP, "detector.n_trees=0,200", "augmenter=smote,none")
    assert "2 jobs failed" in run_cli_expecting_error(*sweep)
    assert read_macro_f1()["seeds"].tolist() == [1, 1]
    assert read_macro_f1()["baseline"].unique().tolist() == ["detector.n_trees=200, augmenter=none"]
    assert "n_trees must be" in Path("sweep/summary.md").read_text()

    modification_times = {
        path: path.stat().st_mtime_ns for path in working_directory.glob("sweep/*/metrics.json")
    }
    assert "2 jobs failed" in run_cli_expecting_error(*sweep[:-1], "augmenter=none,smote")
    assert {path: path.stat().st_mtime_ns for path in modification_times} == modification_times

    expected_latex = Path("sweep/summary.tex").read_text()
    Path("sweep/summary.tex").unlink()
    run_cli("task=summarize", "input=sweep", "logger=csv")
    assert Path("sweep/summary.tex").read_text() == expected_latex


@pytest.mark.thorough
def test_split_seed_follows_seed_unless_validating_or_overridden(run_cli, working_directory):
    def get_split_seeds(*options):
        shutil.rmtree("sweep", ignore_errors=True)
        run_cli(*TREE_SWEEP, "augmenter=none", "seed=0,1", *options)
        return sorted(
            json.loads(p.read_text())["split_seed"]
            for p in working_directory.glob("sweep/*/metrics.json")
        )

    assert get_split_seeds("data.validation=rows") == [0, 0]
    assert get_split_seeds("data.split_seed=7") == [7, 7]
    assert get_split_seeds() == [0, 1]
    run_cli(
        *TREE_SWEEP[1:], "augmenter=none", "seed=1", "data.split_seed=1", "hydra.run.dir=single"
    )
    (job,) = working_directory.glob("sweep/*seed1*/predictions.csv")
    assert job.read_text() == Path("single/predictions.csv").read_text()


@pytest.mark.thorough
def test_multi_dataset_sweep_is_pooled_against_per_dataset_baselines(
    run_cli, flows, working_directory
):
    flows.replace("browsing", "normal").to_csv("flows.csv", index=False)
    output = run_cli(
        *("-m", "sweep=suite", *FAST_OVERRIDES, "hydra.sweep.dir=sweep", "seed=0,1", "data.cap=10"),
        *(
            "data=demo,table",
            "data.path=flows.csv",
            "data.label=label",
            "variant=weighted_lightgbm,full",
        ),
    )
    assert read_macro_f1().loc["data=table, full", "baseline"] == "data=table, weighted_lightgbm"
    pooled = build_summary(working_directory / "sweep").build_tables()["Over all datasets"]
    assert pooled[["Variant", "Datasets"]].values.tolist() == [["full", "2"]]
    assert " of 2 datasets" in output


@pytest.mark.thorough
def test_job_reruns_after_data_file_changes(run_cli, flows, working_directory):
    sweep = (
        "-m",
        *FAST_OVERRIDES,
        "data.path=flows.csv",
        "data.label=label",
        "data.normal=browsing",
        "detector=lightgbm",
    )
    for row_count, is_skipped in ((900, False), (None, True), (1000, False)):
        if row_count:
            flows[:row_count].to_csv("flows.csv", index=False)
        output = run_cli(*sweep, "hydra.sweep.dir=sweep")
        assert ("already finished" in output) == is_skipped


def test_class_names_are_escaped_in_every_format(run_cli, flows, working_directory):
    names = {
        "flood": "<script>",
        "scan": "=1+1",
        "lookup": "a_b 5% R&D",
        "exfiltration": "$\\x$[/b]",
    }
    flows.replace(names).to_csv("flows.csv", index=False)
    overrides = (
        "data.path=flows.csv",
        "data.label=label",
        "data.normal=browsing",
        "report=true",
        "hydra.sweep.dir=sweep",
    )
    output = run_cli("-m", *FAST_OVERRIDES, *overrides, "detector=lightgbm", "augmenter=smote")
    assert "$\\x$[/b]" in output
    pages = [page.read_text() for page in working_directory.glob("sweep/**/report.html")]
    assert ["&lt;script&gt;" in page and "<script" not in page for page in pages] == [True, True]
    values = pd.read_csv("sweep/summary.csv", dtype=str).stack().dropna()
    assert values.str.contains("=1+1", regex=False).any()
    assert not values.str.startswith("=").any()
    assert r"a\_b 5\% R\&D" in Path("sweep/summary.tex").read_text()


@pytest.mark.thorough
def test_summary_aggregates_fidelity_and_confusion_over_seeds(run_cli, working_directory):
    run_cli(*TREE_SWEEP, "augmenter=cross_class", "new_rows=20", "seed=0,1", "report=true")
    runs = [json.loads(path.read_text()) for path in working_directory.glob("sweep/*/metrics.json")]
    summary = build_summary(working_directory / "sweep")
    total = np.add(*(run["confusion"]["counts"] for run in runs))
    np.testing.assert_array_equal(summary.sum_confusion_matrices("default"), total)
    errors = [run["fidelity"]["BruteForce"]["marginal_error"] for run in runs]
    fidelity = summary.build_tables()["Fidelity of the synthetic rows"].set_index("Class")
    assert fidelity.loc["default: BruteForce", "Marginal error"] == f"{np.mean(errors):.3f}"


def test_variant_name_unescapes_override_values():
    settings = {"data.drop": r"[Destination\ Port]", "variant": "smote"}
    assert format_variant_name(settings) == "data.drop=[Destination Port], smote"


@pytest.mark.thorough
def test_parallel_jobs_share_cache_and_match_serial_run(run_cli, working_directory):
    sweep = (*TREE_SWEEP, "augmenter=da_cvae", "new_rows=20,40", "trainer.threads=1")
    output = run_process(*sweep, "launcher=joblib").stdout
    assert output.count("Reused the fitted generator") == 1
    run_cli(*sweep, "hydra.sweep.dir=serial", "cache=null")
    assert Path("sweep/summary.csv").read_text() == Path("serial/summary.csv").read_text()
    for job in working_directory.glob("sweep/*/job.json"):
        serial_directory = working_directory / "serial" / job.parent.name
        assert json.loads(job.read_text()) == json.loads(
            (serial_directory / "job.json").read_text()
        )
        assert (job.parent / "synthetic.parquet").read_bytes() == (
            serial_directory / "synthetic.parquet"
        ).read_bytes()
