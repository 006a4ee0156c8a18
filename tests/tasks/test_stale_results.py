"""A sweep compares only what is comparable, and no run ignores an option or reuses stale code."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest
from conftest import FAST_OVERRIDES
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from nidaug.datasets.labels import resolve_label
from nidaug.reporting.summary import build_summary
from nidaug.tasks import dataset_cache
from nidaug.tasks.resolvers import _quote_label

TREES = (*FAST_OVERRIDES, "detector=lightgbm")
TABLE = ("data.label=label", "data.normal=browsing")
SWEEP = ("-m", *TREES, *TABLE, "hydra.sweep.dir=sweep")
GENERATOR = """
import warnings
from nidaug import Generator
from nidaug.augmenters.base import FallbackWarning

class Jitter(Generator):
    uses_torch = False

    def _learn(self, rows, runtime):
        from jitter_settings import SPREAD
        self.spread_ = SPREAD
        warnings.warn("A fallback was used.", FallbackWarning)

    def _draw(self, class_index, row_count, rng):
        rows = rng.choice(self.real_cells_[class_index], row_count)
        return rows * (1 + ~self.schema_.nominal * rng.normal(0, self.spread_, rows.shape))
"""


def get_baselines():
    metrics = build_summary(Path("sweep")).metrics
    return dict(metrics[["variant", "baseline"]].to_numpy())


def test_summary_excludes_and_lists_jobs_on_earlier_data(run_cli, flows):
    flows[:600].to_csv("week.csv", index=False)
    run_cli(*SWEEP, "data.path=week.csv", "augmenter=none,smote")
    flows[600:].to_csv("week.csv", index=False)
    output = run_cli(*SWEEP, "data.path=week.csv", "augmenter=none,random")
    assert set(get_baselines()) == {"augmenter=none", "augmenter=random"}
    (stale_directory,) = Path("sweep").glob("*smote*")
    assert f"{stale_directory.name}: stale" in output
    assert stale_directory.name in Path("sweep/summary.md").read_text()


def test_each_file_of_a_sweep_has_its_own_baseline(run_cli, flows):
    flows[:600].to_csv("a.csv", index=False)
    flows[600:].to_csv("b.csv", index=False)
    run_cli(*SWEEP, "data.path=a.csv,b.csv", "augmenter=none", "detector.n_trees=50,100")
    assert get_baselines() == {
        f"data.path={name}, detector.n_trees={count}": f"data.path={name}, detector.n_trees=50"
        for name in ("a.csv", "b.csv")
        for count in (50, 100)
    }


def test_sweep_prepares_dataset_once_per_seed(run_cli, flows, monkeypatch):
    seeds, prepare_dataset = [], dataset_cache.prepare_dataset
    monkeypatch.setattr(
        dataset_cache,
        "prepare_dataset",
        lambda spec, seed: seeds.append(seed) or prepare_dataset(spec, seed),
    )
    flows[:600].to_csv("a.csv", index=False)
    run_cli(*SWEEP, "data.path=a.csv", "seed=0,1", "augmenter=none,random")
    assert seeds == [0, 1]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (
            ["augmenter=smote", "variant=weighted_lightgbm"],
            "requires augmenter=none, got augmenter=smote",
        ),
        (
            ["experiment=demo", "variant=without_vgm", "augmenter.encoding=vgm"],
            "requires augmenter.encoding=minmax",
        ),
        (["+ckpt_path=x"], "same options and hydra.run.dir"),
        (["+model.latent_dim=64"], "augmenter.module"),
        (["+epochs=3"], "task=train has no key epochs, got epochs=3"),
        (["+output=x.csv"], "task=train has no key output"),
    ],
)
def test_ignored_or_contradictory_override_is_refused(overrides, expected, run_cli_expecting_error):
    assert expected in run_cli_expecting_error("data=demo", "logger=csv", *overrides)


def test_added_key_is_accepted_if_interpolated(run_cli):
    run_cli(
        *TREES,
        "data=demo",
        "augmenter=none",
        "+count=7",
        "detector.n_trees=${count}",
        "hydra.run.dir=run",
    )
    assert OmegaConf.load("run/config.yaml").detector.n_trees == 7


def test_cache_refits_after_edit_of_any_user_module(run_cli, working_directory, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (working_directory / "conf/augmenter").mkdir(parents=True)
    Path("conf/augmenter/jitter.yaml").write_text("_target_: jitter_generator.Jitter")
    Path("jitter_generator.py").write_text(GENERATOR)
    reused = []
    for spread in (0.1, 0.1, 0.2):
        Path("jitter_settings.py").write_text(f"SPREAD = {spread}")
        sys.modules.pop("jitter_settings", None)
        data = ("data=demo", "data.simulated_rows=600", "cache=cache", "hydra.run.dir=run")
        reused.append("Reused" in run_cli("--config-dir=conf", *TREES, *data, "augmenter=jitter"))
        assert json.loads(Path("run/metrics.json").read_text())["fallbacks"] == [
            "A fallback was used."
        ]
    assert reused == [False, True, False]


@pytest.mark.parametrize(
    "name", ["DoS", "True", "a, b", "it's", "${oc.env:HOME}", r"\${x}", "$", "x\\"]
)
def test_class_name_survives_override_grammar(name):
    (override,) = OverridesParser.create().parse_overrides([f"key={_quote_label(name)}"])
    assert resolve_label(OmegaConf.create({"key": override.value()}).key, [name]) == name


def test_class_name_is_not_interpolated_in_unseen_attacks_sweep(run_cli, flows):
    names = {"flood": "${oc.env:HOME}"}
    flows[flows["label"].isin(["browsing", "flood", "scan"])].replace(names).to_csv(
        "a.csv", index=False
    )
    run_cli(
        "sweep=unseen_attacks",
        "data=table",
        "data.path=a.csv",
        *TABLE,
        *FAST_OVERRIDES,
        "variant=weighted_lightgbm",
        "seed=0",
        "hydra.sweep.dir=sweep",
    )
    logs = "".join(path.read_text() for path in Path("sweep").glob("*/logs/run.log"))
    assert "held out (${oc.env:HOME})" in logs
    assert "{oc.env:HOME}" in "".join(pd.read_csv("sweep/summary.csv")["variant"])
