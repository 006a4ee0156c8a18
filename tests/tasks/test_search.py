"""`search=optuna`."""

import json
import shlex
from pathlib import Path
from statistics import fmean

import pytest
import yaml
from conftest import FAST_OVERRIDES

from nidaug.datasets.preparation import prepare_dataset
from nidaug.datasets.spec import DataSpec

SEARCH = (
    *("-m", "search=optuna", "data=demo", "data.simulated_rows=800", "hydra.sweep.dir=search"),
    *("augmenter=none", "detector=lightgbm", "hydra.sweeper.n_trials=3", *FAST_OVERRIDES),
)
LEARNING_RATE_RANGE = "detector.learning_rate=tag(log,interval(0.01,1))"


def read_jobs():
    return [
        (yaml.safe_load(path.read_text()), json.loads(path.with_name("metrics.json").read_text()))
        for path in Path("search").glob("*/config.yaml")
    ]


@pytest.mark.thorough
def test_best_trial_is_selected_on_validation_rows_and_printed_command_reruns_it(run_cli):
    Path("custom/conf/detector").mkdir(parents=True)
    Path("custom/conf/detector/custom.yaml").write_text("defaults: [lightgbm]")
    overrides = ("detector=custom" if item == "detector=lightgbm" else item for item in SEARCH)
    search_space = (LEARNING_RATE_RANGE, "detector.n_trees=range(50,200,50)", "seed=0,1")
    arguments = ("--config-dir=custom/conf", *overrides, *search_space)
    output = run_cli(*arguments)
    train_row_count = len(prepare_dataset(DataSpec.from_name("demo", simulated_rows=800)).train)
    scores = {}
    for config, metrics in read_jobs():
        assert (
            sum(sum(metrics["rows"][split].values()) for split in ("train", "test"))
            == train_row_count
        )
        scores.setdefault(config["detector"]["learning_rate"], []).append(metrics["macro_f1"])
    assert [len(seeds) for seeds in scores.values()] == [2, 2, 2]
    result = yaml.safe_load(Path("search/optimization_results.yaml").read_text())
    best, means = result["best_params"]["detector.learning_rate"], list(map(fmean, scores.values()))
    assert result["best_value"] == fmean(scores[best]) == max(means) > min(means)
    assert run_cli(*arguments).count("already finished") == 6

    best_command = output.partition("test rows: nidaug ")[2].splitlines()[0]
    run_cli(*shlex.split(best_command), "hydra.run.dir=final")
    final = json.loads(Path("final/metrics.json").read_text())
    assert sum(final["rows"]["train"].values()) == train_row_count
    assert f"learning_rate: {best}" in Path("final/config.yaml").read_text()


def test_fpr_is_minimized_and_failed_trial_is_skipped(run_cli_expecting_error):
    choices = ("detector.n_trees=0,1,999", "detector.class_weight=balanced")
    assert "1 jobs failed" in run_cli_expecting_error(
        *SEARCH, *choices, "objective=false_alarm_rate", "hydra.sweeper.n_trials=9"
    )
    rates = [json.loads(p.read_text())["false_alarm_rate"] for p in Path().glob("*/*/metrics.json")]
    result = yaml.safe_load(Path("search/optimization_results.yaml").read_text())
    assert result["best_value"] == min(rates) < max(rates)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((LEARNING_RATE_RANGE, "data.validation=null"), "never scores test rows"),
        ((LEARNING_RATE_RANGE, "task=augment"), "never scores test rows"),
        ((LEARNING_RATE_RANGE, "data.validation=rows,null"), "cannot be tuned"),
        (("data.split_seed=0,1",), "cannot be tuned"),
        (("seed=interval(0,9)",), "seed cannot be tuned"),
        ((LEARNING_RATE_RANGE, "objective=macro_f2"), "Did you mean 'macro_f1'"),
        ((), "Say what to tune"),
    ],
)
def test_invalid_search_exits_before_any_job(run_cli_expecting_error, options, message):
    assert message in run_cli_expecting_error(*SEARCH, *options)
    assert not read_jobs()
