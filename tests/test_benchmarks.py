"""The code of `make results` and `make bench`, on small inputs."""

import os
import re
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest
from conftest import FAST_OVERRIDES, ROOT

from benchmarks import __main__ as bench
from benchmarks import loop, profiler, results
from nidaug.reporting.summary import build_summary

DATA_DIRECTORY = Path(os.environ.get("NIDAUG_DATA", ".")).resolve()
PAGE = """<!-- sweep small -->

    python run.py -m data=demo data.simulated_rows=600 detector=lightgbm \\
        augmenter=none,smote report=false

<!-- table small -->

| Variant | Macro-F1 |
|---|---:|
| augmenter=smote | |
"""


@pytest.fixture
def checkout(working_directory):
    (working_directory / "run.py").symlink_to(ROOT / "run.py")
    (working_directory / "docs").mkdir()


@pytest.mark.thorough
@pytest.mark.usefixtures("checkout")
def test_results_page_gets_metrics_of_its_sweeps():
    results.PAGE.write_text(PAGE)
    results.main([])
    scores = pd.read_csv("docs/results/small.csv", index_col=0, dtype=str)["Macro-F1"]
    assert list(scores.index) == ["augmenter=none", "augmenter=smote"]
    displayed_score = results.PAGE.read_text().splitlines()[-1].split("|")[2]
    assert float(displayed_score) == float(scores["augmenter=smote"]) > 20


def test_update_tables_replaces_metrics_and_keeps_paper_columns(run_cli, working_directory):
    data_overrides = ("data=demo", "data.simulated_rows=600", "hydra.sweep.dir=sweep")
    run_cli("-m", *data_overrides, *FAST_OVERRIDES, "detector=lightgbm", "augmenter=none,smote")
    summary = build_summary(working_directory / "sweep")
    table = "| Variant | Macro-F1 | Paper's |\n|---|---:|---:|\n| augmenter=smote | 0 | 82.93 |\n"
    first, second = (f"<!-- table {name} -->\n\n{table}\nText.\n" for name in ("first", "second"))
    page = results.update_tables(first + second, "first", summary)
    score = summary.metrics.set_index(["variant", "metric"])["mean"]["augmenter=smote", "macro_f1"]
    assert page.endswith(f"|\n\nText.\n{second}")
    expected_row = f"| augmenter=smote | {100 * score:.2f} | 82.93 |"
    assert expected_row in " ".join(page.removesuffix(second).split())


@pytest.mark.thorough
@pytest.mark.parametrize("suite", bench.SUITES)
def test_suite_defines_both_benchmark_functions(suite):
    for package in ("ctgan", "polars"):
        pytest.importorskip(package)
    module = import_module(f"benchmarks.{suite}")
    assert callable(module.measure_nidaug)
    assert callable(module.measure_peer)


@pytest.mark.real_data
@pytest.mark.usefixtures("checkout")
def test_suite_prints_time_of_each_stage(monkeypatch, capsys):
    monkeypatch.setenv("NIDAUG_DATA", str(DATA_DIRECTORY))
    monkeypatch.setattr(loop, "ROW_COUNTS", (3000,))
    monkeypatch.setattr(profiler, "_MAX_REPEATS", 0)
    monkeypatch.setattr(bench, "run_benchmark_in_subprocess", bench.run_benchmark)
    bench.main(["loop"])
    stdout = capsys.readouterr().out
    assert len(re.findall(r"\| [\d.]+ \(one run\) \|", stdout)) == 3
    assert stdout.count("the first prediction after") == 2
