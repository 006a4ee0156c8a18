import shutil
import sys

import pandas as pd
import pytest
from conftest import FAST_OVERRIDES, ROOT


@pytest.mark.thorough
def test_custom_generator_runs_in_sweep_from_config_directory(
    run_cli, working_directory, monkeypatch
):
    monkeypatch.setattr(sys, "path", [*sys.path])
    shutil.copytree(ROOT / "examples/own_generator", working_directory / "custom")
    overrides = (
        "data=demo",
        "data.simulated_rows=600",
        "new_rows=20,30",
        "seed=0",
        *FAST_OVERRIDES,
    )
    output = run_cli(
        *("--config-dir", "custom/conf", "-m", "sweep=against_m2m", "hydra.sweep.dir=sweep"),
        *(*overrides, "trainer.schedule=0.004"),
    )
    assert output.count("Training generator.") == output.count("Reusing generator.") == 1
    assert (
        len(pd.read_csv("sweep/summary.csv").query("metric == 'macro_f1'").dropna(subset="mean"))
        == 6
    )
    synthetic_tables = [
        pd.read_parquet(path)
        for path in working_directory.glob("sweep/flow_matching*/synthetic.parquet")
    ]
    assert sorted(map(len, synthetic_tables)) == [40, 60]
