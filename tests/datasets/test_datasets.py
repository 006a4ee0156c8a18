"""Splits, column and class roles, and downloads of files in the official formats."""

import hashlib
import io
import socket
import threading
import time
import zipfile
from dataclasses import asdict, replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest

from nidaug import InputError
from nidaug.datamodules import FlowDataModule
from nidaug.datasets.class_roles import find_normal_classes, plan_new_rows
from nidaug.datasets.preparation import prepare_dataset
from nidaug.datasets.sampling import subsample_per_group
from nidaug.datasets.spec import DataSpec
from nidaug.datasets.splits import split_validation


def write_table_spec(frame, directory, **overrides):
    frame.to_csv(directory / "flows.csv", index=False)
    return DataSpec.from_name(
        "table",
        **{"path": directory / "flows.csv", "label": "label", "normal": "browsing"} | overrides,
    )


@pytest.fixture
def serve_dataset(working_directory, monkeypatch):
    """Serve `files` on loopback and return a spec for them. `transform` alters each response."""
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(time, "sleep", lambda _: None)  # skips the delay between retries
    bodies = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            length, body = bodies[self.path[1:]]
            body = body.pop(0) if isinstance(body, list) else body
            self.send_response(200)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def serve_dataset(name, files, rows, transform=lambda body: body, port=server.server_port):
        bodies.update({file: (len(body), transform(body)) for file, body in files.items()})
        official = DataSpec.from_name(name).official
        assert list(official.files) == list(files)
        registry = {
            file: {
                "url": f"http://127.0.0.1:{port}/{file}",
                "sha256": hashlib.sha256(body).hexdigest(),
            }
            for file, body in files.items()
        }
        return replace(
            DataSpec.from_name(name), official=replace(official, files=registry, rows=rows)
        )

    yield serve_dataset
    server.shutdown()
    server.server_close()


def build_cic_zip():
    """Build a zip of eight day files of 42 rows, with every anomaly of the official ones."""
    header = b" Destination Port, Fwd Header Length,Flow Bytes/s, Fwd Header Length, Label\r\n"
    dashes = ["\ufffd".encode(), b"\x96", "–".encode(), "ï¿½".encode()]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for day in range(8):
            labels = [
                b"BENIGN",
                b"DoS Hulk",
                b"FTP-Patator",
                b"Web Attack %b XSS" % dashes[day % 4],
            ]
            rows = [
                b"80,-1,%d.5,-1,%b\r\n" % (100 * day + index, labels[index % 4])
                for index in range(40)
            ]
            anomalies = [b"80,1,NaN,1,BENIGN\r\n80,1,Infinity,1,BENIGN\r\n,,,,\r\n", header]
            bom = b"\xef\xbb\xbf" * (day == 0)
            archive.writestr(
                f"MachineLearningCVE/day{day}.csv", b"".join([bom, header, *anomalies, *rows])
            )
    return {"MachineLearningCSV.zip": buffer.getvalue()}


def build_unsw_partitions(train_rows, test_rows):
    def build_partition(row_count):
        labels = np.resize(["Normal", "DoS", "Worms", "Generic"], row_count)
        frame = pd.DataFrame(
            {"id": range(row_count), "dur": np.arange(row_count) / 7, "attack_cat": labels}
        )
        return frame.assign(label=(labels != "Normal") * 1).to_csv(index=False).encode("utf-8-sig")

    names = "UNSW_NB15_training-set.csv", "UNSW_NB15_testing-set.csv"
    return dict(zip(names, map(build_partition, (train_rows, test_rows)), strict=True))


def test_drop_does_not_restore_benchmark_leakage_columns(working_directory):
    flows = pd.DataFrame({"id": range(8), "dur": range(8), "sttl": 64, "label": [0, 1] * 4})
    flows.assign(attack_cat=["Normal", "DoS"] * 4).to_csv("unsw.csv", index=False)
    assert list(
        prepare_dataset(
            DataSpec.from_name("unswnb15", path="unsw.csv", drop=["sttl"])
        ).train.features
    ) == ["dur"]
    with pytest.raises(InputError, match="Did you mean 'sttl'"):
        prepare_dataset(DataSpec.from_name("unswnb15", path="unsw.csv", drop=["stl"]))


def test_cic_zip_is_downloaded_and_removed_rows_are_counted(serve_dataset):
    dataset = prepare_dataset(serve_dataset("cicids2017", build_cic_zip(), rows=8 * 42))
    assert dataset.title == "CIC-IDS2017"
    assert dataset.train.counts == dict.fromkeys(["Benign", "Brute Force", "DoS", "Web Attack"], 56)
    assert (dataset.train.features["Fwd Header Length.1"] == -1).all()
    for note in ("empty rows: 8", "repeated headers: 8", "NaN or Infinity: 16"):
        assert any(note in line for line in dataset.notes)


def test_m2m_dataset_samples_full_copy_and_caps_partial_copy(serve_dataset):
    full = serve_dataset("cicids2017_m2m", build_cic_zip(), rows=8 * 42)
    assert 30 < len(prepare_dataset(full).train) < 75
    partial = prepare_dataset(replace(full, official=replace(full.official, rows=999)))
    assert partial.title == "CIC-IDS2017 (not the full official set)"
    assert partial.train.counts == {"BENIGN": 56, "DoS Hulk": 56, "FTP-Patator": 50}


@pytest.mark.parametrize("sizes", [(80, 40), (40, 80)], ids=["correct names", "swapped"])
def test_larger_unsw_partition_is_training_set(serve_dataset, sizes):
    spec = serve_dataset("unswnb15", build_unsw_partitions(*sizes), rows=120)
    dataset = prepare_dataset(spec)
    assert (len(dataset.train), len(dataset.test), dataset.title) == (60, 30, "UNSW-NB15")
    assert list(dataset.train.features) == ["dur"]
    assert prepare_dataset(replace(spec, all_classes=True)).train.counts["Generic"] == 20


@pytest.mark.parametrize(
    ("transform", "reason"),
    [(lambda body: body[::-1], "checksum"), (lambda body: body[:99], "Error")],
)
def test_failed_download_leaves_no_file_and_reports_path(
    serve_dataset, working_directory, transform, reason
):
    with pytest.raises(
        InputError, match=f"{reason}.*put it at .*cic-ids2017.MachineLearningCSV.zip"
    ):
        prepare_dataset(serve_dataset("cicids2017", build_cic_zip(), rows=1, transform=transform))
    assert not [path for path in working_directory.rglob("*") if path.is_file()]


def test_connection_error_names_the_file(serve_dataset):
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        offline = serve_dataset(
            "cicids2017", build_cic_zip(), rows=1, port=non_listening_socket.getsockname()[1]
        )
        with pytest.raises(InputError, match=r"Could not download MachineLearningCSV\.zip"):
            prepare_dataset(offline)


@pytest.mark.parametrize("overrides", [{}, {"time": "seen"}, {"validation": "rows"}])
def test_identical_rows_are_in_same_split(flows, working_directory, overrides):
    repeated = pd.concat([flows, flows[:600].assign(label="scan"), flows[:300]])
    repeated["seen"] = 1_500_000_000 + np.random.default_rng(0).permutation(len(repeated))
    dataset = prepare_dataset(write_table_spec(repeated, working_directory, **overrides))
    assert len(dataset.test) > 100
    assert dataset.train.features.merge(dataset.test.features).empty


def test_test_set_is_independent_of_seed_cap_and_validation():
    uncapped, capped = (
        prepare_dataset(DataSpec.from_name("demo")),
        prepare_dataset(DataSpec.from_name("demo", cap=5), seed=1),
    )
    pd.testing.assert_frame_equal(uncapped.test.features, capped.test.features)
    assert capped.train.counts == uncapped.train.counts | {"BruteForce": 5, "Exfiltration": 5}
    tuning_dataset = prepare_dataset(DataSpec.from_name("demo", validation="types"))
    validation_features = tuning_dataset.test.features
    assert validation_features.merge(uncapped.test.features).empty
    assert set(tuning_dataset.test.types) - set(tuning_dataset.train.types) == {"browsing"}


def test_time_ordered_split_tests_on_latest_rows(flows, working_directory):
    times = pd.date_range("2017-07-03", periods=len(flows), freq="h")
    timestamped = flows.assign(Timestamp=times.strftime("%d/%m/%Y %H:%M"))
    dataset = prepare_dataset(
        write_table_spec(timestamped[::-1], working_directory, time="Timestamp")
    )
    assert dataset.test.features.merge(flows[:840]).empty
    ambiguous = timestamped.assign(Timestamp=np.resize(["01/02/2017", "02/01/2017"], len(flows)))
    with pytest.raises(InputError, match="ambiguous"):
        prepare_dataset(write_table_spec(ambiguous, working_directory, time="Timestamp"))


def test_leakage_columns_are_excluded(flows, working_directory):
    row_count, is_attack = len(flows), flows["label"] != "browsing"
    leaks = {
        "": range(row_count),
        "counter": np.arange(row_count)[::-1],
        "Flow ID": [f"f{index}" for index in range(row_count)],
        "peer": [f"10.0.0.{index % 9}" for index in range(row_count)],
        " Source Port": np.arange(row_count) % 50,
        "when": "2017-07-03 08:55",
        "FLOW_START_MILLISECONDS": 1_500_000_000_000 + np.arange(row_count) % 9,
        "verdict": is_attack * 1,
        "family": flows["label"].str.upper(),
    }
    dataset = prepare_dataset(write_table_spec(flows.assign(**leaks), working_directory))
    assert list(dataset.train.features) == list(flows.drop(columns="label"))
    assert (
        "peer"
        in prepare_dataset(
            write_table_spec(flows.assign(**leaks), working_directory, keep=["peer"])
        ).train.features
    )


def test_rare_classes_are_filled_to_tenth_of_largest_class(flows, working_directory):
    dataset = prepare_dataset(spec := write_table_spec(flows, working_directory))
    counts = dataset.train.counts
    assert dataset.normal == ["browsing"]
    assert {
        name: counts[name] + count
        for name, count in plan_new_rows(counts, dataset.rare, spec).items()
    } == {
        "exfiltration": 37,
        "password guessing": 37,
    }


def test_validation_split_skips_tiny_classes_and_duplicates_of_training_rows(
    flows, working_directory
):
    dataset = prepare_dataset(write_table_spec(pd.concat([flows, flows]), working_directory))
    train, val = split_validation(dataset.train, 0.05, seed=0)
    assert len(train) + len(val) == len(dataset.train)
    assert val.counts["browsing"] == 2 * 18
    assert set(val.counts) == {"browsing", "flood", "lookup"}
    assert train.features.merge(val.features).empty


def test_data_module_downloads_in_prepare_data(serve_dataset, working_directory):
    spec = serve_dataset("unswnb15", build_unsw_partitions(80, 40), rows=120)
    data = FlowDataModule(dataset="unswnb15", official=asdict(spec.official))
    assert not list(working_directory.rglob("*.csv"))
    data.prepare_data()
    assert len(list(working_directory.rglob("*.csv"))) == 2
    assert not data.splits
    data.setup("fit")
    assert [len(data.splits[name]) for name in ("train", "val", "test")] == [48, 12, 30]


def test_download_is_retried_and_gets_default_permissions(serve_dataset, working_directory):
    prepare_dataset(
        serve_dataset(
            "cicids2017", build_cic_zip(), rows=8 * 42, transform=lambda body: [body[:99], body]
        )
    )
    (working_directory / "reference").touch()
    assert (
        next(working_directory.rglob("*.zip")).stat().st_mode
        == (working_directory / "reference").stat().st_mode
    )


@pytest.mark.parametrize(
    ("classes", "normal"),
    [
        (["DoS", "BenignTraffic", "abnormal", "not normal"], ["BenignTraffic"]),
        (["normal.", "flow=Background-TCP", "0"], ["normal.", "flow=Background-TCP"]),
        ([1, 0], [0]),
        (["DDoS", "-"], []),
    ],
)
def test_normal_classes_are_inferred_from_names(classes, normal):
    assert find_normal_classes(classes) == normal


def test_subsampling_by_label_matches_subsampling_by_class_index(flows):
    labels = flows["label"].to_numpy(object)
    by_label, by_index = (
        subsample_per_group(groups, 20, np.random.default_rng(0))
        for groups in (labels, pd.factorize(labels, sort=True)[0])
    )
    assert by_label.tolist() == by_index.tolist()
    assert pd.Series(labels[by_label]).value_counts().max() == 20


@pytest.mark.parametrize(
    ("binary", "normal", "expected_normal", "class_count"),
    [
        (False, ["browsing", "lookup"], ["browsing", "lookup"], 7),
        (True, ["browsing", "lookup"], ["Normal"], 2),
        (True, ["browsing"], ["browsing"], 2),
    ],
)
def test_detector_classes_follow_data_binary(
    flows, working_directory, binary, normal, expected_normal, class_count
):
    dataset = prepare_dataset(
        write_table_spec(flows, working_directory, binary=binary, normal=normal)
    )
    counts = dataset.to_detector_classes(dataset.train).counts
    assert dataset.detector_normal == expected_normal
    assert len(counts) == class_count
    assert sum(counts[name] for name in expected_normal) == sum(
        dataset.train.counts[name] for name in normal
    )
