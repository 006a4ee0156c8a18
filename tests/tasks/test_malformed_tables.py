"""Malformed or ambiguous input, which must never silently corrupt results or lose data."""

import gzip
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, build_command
from filelock import FileLock

from nidaug import InputError, RecommendedDetector, load_detector, read_flows

NO_REPORT_ARGS = ("report=false", "logger=csv")
TABLE_ARGS = ("data.label=Label", *NO_REPORT_ARGS)
BASELINE_ARGS = ("augmenter=none", "detector=lightgbm", "hydra.run.dir=run")
pytestmark = pytest.mark.usefixtures("cases")


def make_train_args(path, *options):
    return (*TABLE_ARGS, f"data.path={path}", *BASELINE_ARGS, *options)


def make_augment_args(path, *options):
    return (
        "task=augment",
        *TABLE_ARGS,
        f"data.path={path}",
        "output=out.csv",
        "hydra.run.dir=run",
        *options,
    )


def make_predict_args(model, path, *options):
    return (
        "task=predict",
        *NO_REPORT_ARGS,
        f"model={model}",
        f"input={path}",
        "output=out.csv",
        "hydra.run.dir=scored",
        *options,
    )


def read_metrics(run_directory="run"):
    return json.loads(Path(run_directory, "metrics.json").read_text())


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    for name, file in (("base", "flows.csv"), ("categorical", "categories-train.csv")):
        X = read_flows(
            ROOT / "tests/cases/tables" / file, categorical=["protocol"] * (name == "categorical")
        )
        detector = RecommendedDetector(random_state=0).fit(X.drop(columns="Label"), X["Label"])
        detector.labelling_.column = "Label"
        detector.save(directory / name)
    return directory


@pytest.mark.parametrize("formatting", ["lower", "float", "bool", "padded"])
def test_category_formatting_does_not_change_predictions(run_cli, models, formatting):
    file, reference = f"categories-{formatting}.csv", pd.read_csv("categories-clean.csv")
    assert "Warning" not in run_cli(*make_predict_args(models / "categorical", file))
    assert pd.read_csv("out.csv")["predicted"].tolist() == reference["Label"].tolist()
    for table in (pd.read_csv(file), pd.read_csv(file, dtype=str)):
        assert (
            load_detector(models / "categorical").predict(table).tolist()
            == reference["Label"].tolist()
        )
    run_cli(
        *make_train_args(
            "categories-train.csv", "data.categorical=[protocol]", f"data.test_path={file}"
        )
    )
    assert read_metrics()["accuracy"] == 1


def test_drift_warning_names_drifted_columns(run_cli, models):
    assert "training's: duration (about 1000 times" in run_cli(
        *make_predict_args(models / "base", "new-milliseconds.csv")
    )
    new_flows, detector = pd.read_csv("new.csv"), load_detector(models / "base")
    with pytest.warns(UserWarning, match=r"training's: bytes_out \(about \d+ times[^;]*$"):
        detector.predict(new_flows.assign(bytes_out=new_flows["bytes_out"] * 8))
    pd.read_csv("categories-clean.csv").assign(transport="quic").to_csv("quic.csv", index=False)
    assert "transport (mostly unseen" in run_cli(
        *make_predict_args(models / "categorical", "quic.csv")
    )
    new_flows.query("Label == 'DoS'").to_csv("attack.csv", index=False)
    for path in ("new.csv", "attack.csv"):
        assert "Warning" not in run_cli(*make_predict_args(models / "base", path))


def test_metrics_cover_only_shared_classes(run_cli, models):
    assert "excluded from the metrics: BENIGN" in run_cli(
        *make_predict_args(models / "base", "new-unknown-label.csv")
    )
    assert read_metrics("scored")["macro_classes"] == ["DoS", "Exfil", "Scan"]
    assert read_metrics("scored")["accuracy"] > 0.9
    assert "cover the 2 classes" in run_cli(
        *make_predict_args(models / "base", "new-two-classes.csv")
    )
    assert read_metrics("scored")["macro_f1"] > 0.97
    run_cli(*make_train_args("flows.csv", "data.test_path=new-unknown-label.csv"))
    assert read_metrics()["accuracy"] > 0.95


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (make_augment_args("stray-quote.csv"), "line 302 opens a quote"),
        (
            make_augment_args("mixed-dialects"),
            "day1.csv has decimal points and day2.csv has decimal commas",
        ),
        (make_augment_args("truncated.csv"), "line 1002 appears truncated"),
        (make_augment_args("total-row.csv"), "line 1002 is a total"),
        (make_augment_args("normal-dash.csv"), "data.normal=CLASS"),
        (make_augment_args("flows.csv", "data.test_path=new.csv", "output=new.csv"), "is an input"),
        (
            make_augment_args("flows.csv", "output=run/synthetic.parquet"),
            "the run's own files",
        ),
        (
            make_augment_args("flows.csv", "data.fill_to=100", "new_rows=500"),
            "new_rows and data.fill_to",
        ),
        (
            make_augment_args("flows.csv", "data.fill_to=100", "data.add=500"),
            "data.add and data.fill_to",
        ),
        (make_augment_args("flows.csv", "detector=cnn"), "detector would change nothing"),
        (make_augment_args("flows.csv", "data.rename={byte_in:x}"), "Did you mean 'bytes_in'"),
        (
            make_augment_args("few-values.csv", "augmenter.borrow=0", "new_rows=300"),
            "of the 300 rows requested",
        ),
        (make_train_args("clock-12h.csv", "data.time=when"), "12-hour clock"),
        (make_train_args("flows.csv", "data.validation=types"), "data.types"),
        (
            make_train_args("flows.csv", "data.test_path=new.csv", "data.test_size=0.5"),
            "data.test_size",
        ),
        (make_predict_args("base", "stray-quote-new.csv"), "line 252 opens a quote"),
        (make_predict_args("base", "total-row-new.csv"), "line 402 is a total"),
        (
            make_predict_args("base", "new.csv", "trainer.schedule=2", "augmenter=smote"),
            "trainer.schedule, augmenter",
        ),
    ],
)
def test_ambiguous_input_and_unused_options_are_rejected(
    run_cli_expecting_error, models, arguments, message
):
    shutil.copytree(models / "base", "base")
    original_content = Path("new.csv").read_bytes()
    assert message in run_cli_expecting_error(*arguments)
    assert not Path("out.csv").exists()
    assert Path("new.csv").read_bytes() == original_content


def test_quoting_can_be_disabled(run_cli):
    run_cli(*make_augment_args("stray-quote.csv", "data.quote=none"))
    assert (pd.read_csv("out.csv")["synthetic"] == 0).sum() == 1000


@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("title-semicolon.csv", {"sep": ";", "decimal": ",", "skiprows": 1}),
        ("late-thousands.csv", {"sep": ";", "decimal": ",", "thousands": "."}),
        ("big-integers.csv", {}),
        ("headerless.csv", {"names": ["duration", "bytes_out", "bytes_in", "packets", "Label"]}),
    ],
)
def test_augment_preserves_real_values_exactly(run_cli, file, options):
    names = ["data.columns=names.csv"] * ("names" in options)
    run_cli(*make_augment_args(file, "output=out.parquet", *names))
    real = pd.read_parquet("out.parquet").query("synthetic == 0").drop(columns="synthetic")
    assert real.to_dict("list") == pd.read_csv(file, **options).to_dict("list")


def test_files_with_different_dialects_and_extra_ids_are_concatenated(run_cli):
    expected = pd.read_csv("flows.csv")["duration"].tolist()
    for directory in ("mixed-dialects", "extra-columns"):
        assert read_flows(directory)["duration"].tolist() == expected
        run_cli(*make_train_args(directory))
        assert (
            sum(sum(read_metrics()["rows"][split].values()) for split in ("train", "test")) == 1000
        )
    pd.read_csv("flows.csv").drop(columns="packets").to_csv("extra-columns/day3.csv", index=False)
    with pytest.raises(InputError, match=r"day3.csv lacks columns .*packets"):
        read_flows("extra-columns")


@pytest.mark.parametrize(
    "name", ["predictions.csv", "config.yaml", "model/model.json", "job.json", "logs/run.log"]
)
def test_run_does_not_overwrite_user_files(run_cli_expecting_error, name):
    (user_file := Path("run", name)).parent.mkdir(parents=True)
    user_file.write_text("user content")
    assert "which no run of nidaug wrote" in run_cli_expecting_error(*make_train_args("flows.csv"))
    assert [path for path in Path("run").rglob("*") if path.is_file()] == [user_file]
    assert user_file.read_text() == "user content"


def test_rerun_replaces_only_its_outputs_and_never_inputs(run_cli, run_cli_expecting_error):
    run_cli(*make_train_args("flows.csv", "augmenter=cross_class"))
    assert not Path("outputs").exists()  # no copy of real rows is written elsewhere
    for name in ("model/.DS_Store", "model/notes.txt", "labelled.csv"):
        Path("run", name).write_text("user content")
    run_cli(*make_train_args("flows.csv"))
    assert "labelled.csv" in run_cli_expecting_error(
        "task=predict", "model=run", "input=new.csv", "hydra.run.dir=run"
    )
    shutil.copy("flows.csv", "run/predictions.csv")
    assert "is an input" in run_cli_expecting_error(*make_train_args("run/predictions.csv"))
    assert Path("run/predictions.csv").read_bytes() == Path("flows.csv").read_bytes()
    assert Path("run/model/notes.txt").exists()
    assert read_metrics()["accuracy"] > 0.9


def test_locked_output_directory_is_rejected(run_cli_expecting_error):
    Path("run").mkdir()
    with FileLock("run/.lock"):
        assert "Another run is using" in run_cli_expecting_error(*make_train_args("flows.csv"))


def test_sweep_does_not_overwrite_existing_summary(run_cli_expecting_error):
    Path("summary.csv").write_text("user content")
    assert "no sweep wrote" in run_cli_expecting_error(
        "-m", *make_train_args("flows.csv", "hydra.sweep.dir=.")
    )


@pytest.mark.parametrize(
    ("leak", "column"),
    [
        ("subcode", "subcode"),
        ("epoch", "t"),
        ("integer-address", "peer"),
        ("attempted", "Attempted Category"),
    ],
)
def test_leakage_column_is_excluded(run_cli, leak, column):
    pd.read_csv(f"leak-{leak}.csv").rename(columns={column: "x"}).to_csv("leak.csv", index=False)
    assert "Not features: x (" in run_cli(*make_train_args("leak.csv"))
    assert read_metrics()["macro_f1"] < 0.5
    run_cli(*make_train_args("leak.csv", "data.keep=x"))
    assert read_metrics()["macro_f1"] > 0.75


def test_predictive_features_are_not_excluded(run_cli):
    flows, rng = pd.read_csv("far-apart.csv"), np.random.default_rng(0)
    classes = pd.factorize(flows["Label"])[0]
    predictive = {
        "f1": 1000 * classes + rng.integers(200, size=len(flows)),
        "f2": (flows["Label"] == "Exfil") * rng.integers(1, 4, len(flows)),
        "f3": rng.integers(2**32, size=len(flows)),
        "ttl": 64 * classes + rng.integers(2, size=len(flows)),
    }
    flows.assign(**predictive).to_csv("predictive.csv", index=False)
    assert "Not features" not in run_cli(*make_train_args("predictive.csv"))


def test_synthetic_flag_formatted_as_float_is_recognized(run_cli):
    assert "removed as synthetic: 200" in run_cli(*make_train_args("marker-float.csv"))
    assert read_metrics()["rows"]["test"]["Exfil"] == 6


def test_train_test_overlap_is_reported(run_cli):
    assert "also training rows: 300 of 400" in run_cli(
        *make_train_args("leak-none.csv", "data.test_path=overlap-test.csv")
    )
    assert read_metrics()["without_training_rows"]["macro_f1"] < 0.55 < read_metrics()["macro_f1"]


def test_skewed_test_fraction_is_reported(run_cli):
    flows = pd.read_csv("flows.csv")
    pd.concat([flows, *[flows.query("Label == 'Exfil'")[:1]] * 500]).to_csv(
        "repeats.csv", index=False
    )
    assert "rows of Exfil are test rows, not 30%" in run_cli(*make_train_args("repeats.csv"))


def test_small_background_class_is_inferred_as_normal(run_cli):
    assert "Normal class: Background. Rare classes: Exfil" in run_cli(
        *make_train_args("normal-background.csv")
    )


@pytest.mark.parametrize("method", ["cross_class", "da_cvae"])
@pytest.mark.parametrize("dtype", [int, bool])
def test_synthetic_rows_keep_one_hot_groups_valid(run_cli, method, dtype):
    group = ["proto_tcp", "proto_udp", "proto_icmp"]
    pd.read_csv("one-hot.csv").astype(dict.fromkeys(group, dtype)).to_csv(
        "encoded.csv", index=False
    )
    run_cli(
        *make_augment_args(
            "encoded.csv", "new_rows=500", f"augmenter={method}", "trainer.schedule=0.02"
        )
    )
    assert pd.read_csv("out.csv")[group].sum(axis=1).tolist() == [1] * 1500


def test_fallbacks_and_row_shortfalls_are_recorded_in_metrics(run_cli):
    run_cli(*make_augment_args("far-apart.csv", "augmenter=adasyn"))
    assert read_metrics()["fallbacks"] == [
        "ADASYN fell back to SMOTE: 'Exfil' has no neighbors in other classes."
    ]
    run_cli(*make_train_args("few-values.csv", "augmenter=cross_class", "augmenter.borrow=0"))
    row_count = read_metrics()["rows"]["synthetic"]["Scan"]
    assert f"generated {row_count} of the 201 rows requested for class 'Scan'" in str(
        read_metrics()["fallbacks"]
    )


@pytest.mark.parametrize(
    ("content", "message"), [(b"0", "a line of over"), (b"1,2,Normal\n", "expands to over")]
)
def test_file_exceeding_size_limits_is_rejected(run_cli_expecting_error, content, message):
    member = gzip.compress(content * (2**24 // len(content)))
    Path("huge.csv.gz").write_bytes(gzip.compress(b"a,b,Label\n1,2,Normal\n") + member * 400)
    assert message in run_cli_expecting_error(*make_train_args("huge.csv.gz"))


@pytest.mark.thorough
def test_sweep_writes_summary_after_worker_crash():
    Path("fatal.py").write_text("import os\n\ndef crash(**_):\n    os._exit(9)\n")
    targets = "detector._target_=nidaug.LightGBMDetector,fatal.crash"
    arguments = build_command(
        "-m", *make_train_args("flows.csv", targets, "launcher=joblib", "hydra.sweep.dir=sweep")
    )
    process = subprocess.run(
        arguments, capture_output=True, text=True, check=False, env=os.environ | {"PYTHONPATH": "."}
    )
    assert "jobs failed" in process.stderr
    assert "The worker process died" in Path("sweep/summary.md").read_text()


@pytest.mark.parametrize(
    ("aggregation", "label", "index"),
    [("sum", "Summa", 0), ("sum", None, 1000), ("sum", "Subtotal", 500), ("mean", "Mittel", 1000)],
)
def test_aggregate_row_is_rejected_at_any_index_with_any_label(aggregation, label, index):
    flows = pd.read_csv("flows.csv")
    row = pd.DataFrame([flows[: index or None].drop(columns="Label").agg(aggregation).round(2)])
    pd.concat([flows[:index], row.assign(Label=label), flows[index:]]).to_csv("x.csv", index=False)
    with pytest.raises(InputError, match=f"line {index + 2} is a total"):
        read_flows("x.csv")


def test_truncated_label_is_rejected_despite_trailing_newline(run_cli_expecting_error):
    Path("x.csv").write_text(Path("truncated.csv").read_text() + "\n")
    assert "line 1002 looks truncated" in run_cli_expecting_error(*make_train_args("x.csv"))


def test_timestamps_addresses_and_counters_are_excluded_in_any_format(run_cli):
    flows, rng = pd.read_csv("leak-none.csv"), np.random.default_rng(0)
    times = pd.Timestamp("2024-05-01") + pd.to_timedelta(rng.integers(10**6, size=1000), "s")
    leaks = {
        "a": 45_400 + rng.random(1000),
        "b": times.strftime("%Y%m%d%H%M%S"),
        "c": times.strftime("%b %d, %Y %H:%M:00 UTC"),
        "d": [f"00-11-22-33-44-{octet:02}" for octet in rng.integers(60, size=1000)],
        "e": 7 + 3 * rng.permutation(1000),
        "predicted": rng.permutation(flows["Label"]),
    }
    flows.assign(**leaks).to_csv("x.csv", index=False)
    run_cli(*make_train_args("x.csv"))
    assert load_detector("run").schema_.names == list(flows)[:-1]


def test_invalid_option_preserves_previous_results(run_cli, run_cli_expecting_error):
    def read_run_files():
        return {path: path.read_bytes() for path in Path("run").rglob("[!.]*") if path.is_file()}

    run_cli(*make_train_args("flows.csv"))
    original_content = read_run_files()
    assert "borrow" in run_cli_expecting_error(
        *make_train_args("flows.csv", "augmenter=cross_class", "augmenter.borrow=7")
    )
    assert read_run_files() == original_content


def test_numeric_column_accepts_booleans_and_rejects_letters(run_cli, run_cli_expecting_error):
    one_hot = pd.read_csv("one-hot.csv")
    run_cli(*make_train_args("one-hot.csv"))
    one_hot.astype({"proto_tcp": bool}).to_csv("x.csv", index=False)
    run_cli(*make_predict_args("run", "x.csv"))
    assert (
        pd.read_csv("out.csv")["predicted"].tolist()
        == load_detector("run").predict(one_hot).tolist()
    )
    one_hot.assign(packets=["f", *one_hot["packets"][1:]]).to_csv("x.csv", index=False)
    assert "line 2: column 'packets'" in run_cli_expecting_error(*make_predict_args("run", "x.csv"))
