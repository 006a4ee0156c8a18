"""Synthetic files in the formats of flow sensors and public datasets."""

import bz2
import gzip
import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from conftest import ROOT

from nidaug import InputError, load_detector, read_flows
from nidaug.io.formats import text

FAST_OVERRIDES = ("report=false", "logger=csv", "detector=lightgbm", "hydra.run.dir=run")
pytestmark = pytest.mark.usefixtures("cases")
ZEEK_ID_COLUMNS = "ts uid id.orig_h id.orig_p id.resp_h"
NFSTREAM_TIME_COLUMNS = " ".join(
    f"{direction}_{end}_seen_ms"
    for direction in ("bidirectional", "src2dst", "dst2src")
    for end in ("first", "last")
)
DEVICES = ["Camera", "MQTT_Sensor", "Smart_plug"]
# For each file: the data options, the non-feature columns (~ is a space), and the normal classes.
LABELLED_FILES = {
    "zeek-conn.log": ("label=label", f"{ZEEK_ID_COLUMNS} tunnel_parents detailedlabel", ["Benign"]),
    "zeek-json.log": ("label=label", f"{ZEEK_ID_COLUMNS} tunnel_parents", ["Benign"]),
    "iot23-conn.log.labeled": (
        "label=detailed-label blank_label=Benign",
        f"{ZEEK_ID_COLUMNS} tunnel_parents label",
        ["Benign"],
    ),
    "nfdump.csv": (
        "label=label",
        "ts te tr sa da sp nh nhb ra ismc odmc idmc osmc exid",
        ["Benign"],
    ),
    "weka.arff": ("label=class", "", ["normal"]),
    "cidds-001.csv": (
        "label=class",
        "Date~first~seen Src~IP~Addr Src~Pt Dst~IP~Addr attackType attackID attackDescription",
        ["normal"],
    ),
    "cic-ddos2019.csv": (
        "label=Label",
        "Unnamed:~0 Flow~ID Source~IP Source~Port Destination~IP Timestamp SimillarHTTP",
        ["BENIGN"],
    ),
    "edge-iiotset.csv": (
        "label=Attack_type",
        "frame.time ip.src_host ip.dst_host arp.src.proto_ipv4 arp.dst.proto_ipv4 tcp.srcport "
        "tcp.payload tcp.options Attack_label icmp.transmit_timestamp mqtt.msg http.file_data "
        "http.request.full_uri http.request.uri.query",
        ["Normal"],
    ),
    "tranalyzer_flows.txt": (
        "label=label",
        "flowInd timeFirst timeLast tcpBtm srcMac dstMac srcMac_dstMac_numP srcIP dstIP "
        "srcPort tcpISeqN",
        ["Benign"],
    ),
    "argus.binetflow": (
        "label=Label",
        "StartTime SrcAddr Sport DstAddr",
        ["flow=Background", "flow=Background-UDP-Established", "flow=From-Normal-V99-Desktop"],
    ),
    "nfstream.csv": (
        "label=label",
        f"id src_ip dst_ip src_mac dst_mac src_oui dst_oui src_port {NFSTREAM_TIME_COLUMNS}",
        ["Benign"],
    ),
    "no-extension.zip": ("label=Attack_type", "Unnamed:~0 id.orig_p", ["Benign"]),
    "several-benign.csv": (
        f"label=Attack_type normal=[{','.join(DEVICES)}]",
        "Unnamed:~0 id.orig_p",
        DEVICES,
    ),
    "two-labels.csv": ("label=Label", "IPV4_SRC_ADDR L4_SRC_PORT IPV4_DST_ADDR Attack", ["0"]),
}


@pytest.mark.parametrize("file", LABELLED_FILES)
@pytest.mark.thorough
def test_format_supports_train_augment_and_predict(run_cli, file):
    options, excluded_columns, normal_classes = LABELLED_FILES[file]
    data_options = [f"data.{option}" for option in (f"path={file}", *options.split())]
    run_cli(*data_options, *FAST_OVERRIDES)
    flows, detector = read_flows(file), load_detector("run")
    assert len(flows) == 250
    non_features = set(flows) - {*detector.schema_.names, detector.labelling_.column}
    assert non_features == {name.replace("~", " ") for name in excluded_columns.split()}
    assert detector.normal_classes_ == normal_classes
    assert not set(pd.read_parquet("run/synthetic.parquet")["label"]) & set(normal_classes)

    run_cli("task=augment", *data_options, *FAST_OVERRIDES[:2], "output=more.parquet")
    assert (pd.read_parquet("more.parquet")["synthetic"] == 0).sum() == 250
    for output in ("out.csv", "out.jsonl"):
        assert "Warning" not in run_cli(
            "task=predict", "model=run", f"input={file}", f"output={output}"
        )
        assert (
            read_flows(output)["predicted"].astype(str).tolist() == detector.predict(flows).tolist()
        )


@pytest.mark.parametrize(
    ("file", "column", "total"),
    [
        ("zeek-conn.log", "orig_bytes", 392_846),
        ("zeek-json.log", "orig_bytes", 423_218),
        ("iot23-conn.log.labeled", "orig_bytes", 237_309),
        ("suricata-eve.json", "flow.bytes_toserver", 377_652),
        ("cidds-001.csv", "Bytes", 394_250_801),
    ],
)
def test_column_sum_is_independent_of_compression(file, column, total):
    Path("x.gz").write_bytes(gzip.compress(Path(file).read_bytes()))
    Path("x.bz2").write_bytes(bz2.compress(Path(file).read_bytes()))
    assert {read_flows(name)[column].sum() for name in (file, "x.gz", "x.bz2")} == {total}


def test_format_specific_columns_and_records():
    weka, tranalyzer = read_flows("weka.arff"), read_flows("tranalyzer_flows.txt")
    assert (weka.shape, weka["dst_bytes"].isna().sum(), weka.columns[-2]) == (
        (250, 10),
        4,
        "serror rate",
    )
    assert (tranalyzer.columns[0], tranalyzer["srcIPCC"][0]) == ("dir", "07")
    assert read_flows("iot23-conn.log.labeled").shape == (250, 23)
    assert "'udp.port' mixes numbers and text" in str(read_flows("edge-iiotset.csv").attrs["notes"])
    eve = read_flows("suricata-eve.json")
    assert len(eve) == 200
    assert not eve.filter(regex="^(alert|stats|dns)").shape[1]
    assert "Rows removed as non-flow records: 34." in eve.attrs["notes"]


def test_mixed_column_is_read_only_if_unambiguous():
    Path("mix.csv").write_text(
        "size,country,url,n\n2.1 M,07,0,1\n7,us,0,2\n8,07,a/b,3\n9,de,c/d,4\n9,09,0,5\n"
    )
    table = read_flows("mix.csv")
    assert table.iloc[0].tolist() == [2_100_000, "07", "0", 1]
    assert len(table.attrs["notes"]) == 3
    Path("typo.csv").write_text("a,b\n0,1\n0,2\nO,3\n")
    with pytest.raises(InputError, match="line 4: column 'a'"):
        read_flows("typo.csv")


@pytest.mark.parametrize("file", ["zeek-conn.log", "zeek-json.log"])
def test_log_directory_skips_other_logs_and_truncated_line(file):
    log_text = Path(file).read_text().partition("#close")[0]
    Path("logs").mkdir()
    Path("logs/conn.08-09.log.gz").write_bytes(gzip.compress(log_text.encode()))
    Path("logs/conn.log").write_text(log_text[:-40])
    Path("logs/dns.log").write_text(log_text.replace("conn_state", "qtype"))
    Path("logs/stderr.log").write_text("1709366400.0 received termination signal 15\n")
    Path("logs/conn.09-10.log").touch()
    flows = read_flows("logs")
    assert len(flows) == 499
    assert flows.attrs["notes"][1:] == [
        "Skipped files that are not flow tables: conn.09-10.log, dns.log, stderr.log.",
        "Rows removed as truncated last lines: 1.",
    ]


def test_invalid_json_error_has_line_number():
    lines = Path("zeek-json.log").read_text().splitlines()
    Path("broken.log").write_text("\n".join([*lines[:7], "", lines[7][:50], *lines[8:]]))
    with pytest.raises(InputError, match="line 9 is not valid JSON"):
        read_flows("broken.log")


def test_confusion_between_normal_classes_is_not_a_false_positive(run_cli, run_cli_expecting_error):
    options = ("data.path=several-benign.csv", "data.label=Attack_type", *FAST_OVERRIDES)
    assert "data.normal=[A,B]" in run_cli_expecting_error(*options)
    stdout = run_cli(
        *options,
        f"data.normal=[{','.join(DEVICES)}]",
        "detector=recommended",
        "trainer.schedule=0.1",
    )
    assert "Rare classes: Brute_Force_SSH (" in stdout
    normal_rows = pd.read_csv("run/predictions.csv").query("label in @DEVICES")
    false_positive_rate = json.loads(Path("run/metrics.json").read_text())["false_alarm_rate"]
    assert false_positive_rate == pytest.approx(1 - normal_rows["predicted"].isin(DEVICES).mean())


def test_finer_grained_label_column_is_suggested(run_cli):
    stdout = run_cli("data.path=two-labels.csv", "data.label=Label", *FAST_OVERRIDES)
    assert "data.label=Attack would give the rare classes Theft" in stdout


def test_labels_are_joined_by_key_or_time_window(run_cli, run_cli_expecting_error):
    eve = read_flows("suricata-eve.json")
    join_options = (
        "data.path=suricata-eve.json",
        "data.labels=labels.csv",
        "data.blank_label=Benign",
        *FAST_OVERRIDES[:2],
    )

    def join_labels(rules):
        rules.to_csv("labels.csv", index=False)
        stdout = run_cli("task=augment", *join_options, "output=out.csv", "augmenter=none")
        return pd.read_csv("out.csv")["label"] == "Scan", stdout

    is_scan, stdout = join_labels(eve[["flow_id"]][:30].assign(label="Scan"))
    assert is_scan.tolist() == [True] * 30 + [False] * 170
    assert "30 of 200" in stdout
    assert "flow.alerted (verdict)" in stdout

    host, times = eve["dest_ip"][0], pd.to_datetime(eve["flow.start"])
    median_time = times.median()
    windows = pd.DataFrame(
        {
            "address": [host, None],
            "start": [None, median_time],
            "end": [median_time, median_time + pd.Timedelta("1min")],
            "label": "Scan",
        }
    )
    matches_address_rule = (eve[["src_ip", "dest_ip"]] == host).any(axis=1) & (times <= median_time)
    assert (
        join_labels(windows)[0].tolist()
        == (matches_address_rule | times.between(median_time, windows["end"][1])).tolist()
    )

    windows.assign(start=None, label=["Scan", "DoS"]).to_csv("labels.csv", index=False)
    assert "both 'DoS' and 'Scan'" in run_cli_expecting_error(*join_options)


def test_predict_accepts_renamed_columns(run_cli, run_cli_expecting_error):
    run_cli("data.path=flows.csv", "data.label=Label", *FAST_OVERRIDES)
    new_flows = pd.read_csv("new.csv")
    new_flows.rename(columns={"bytes_out": "Bytes Out", "packets": "Tot Packets"}).to_csv(
        "v2.csv", index=False
    )
    predict_options = ("task=predict", "model=run", "input=v2.csv", "output=out.csv")
    assert '"data.rename={Tot Packets:packets}"' in run_cli_expecting_error(*predict_options)
    run_cli(*predict_options, "data.rename={Tot Packets:packets}")
    result = pd.read_csv("out.csv")
    assert list(result)[:5] == list(pd.read_csv("v2.csv"))
    assert result["predicted"].tolist() == load_detector("run").predict(new_flows).tolist()


def test_model_trained_on_native_zeek_log_predicts_on_json(run_cli):
    run_cli("data.path=zeek-conn.log", "data.label=label", *FAST_OVERRIDES)
    lines_without_service = [
        line for line in Path("zeek-json.log").read_text().splitlines() if "service" not in line
    ]
    Path("few.log").write_text("\n".join(lines_without_service[:3]))
    for file in ("few.log", "zeek-json.log"):
        assert "Warning" not in run_cli(
            "task=predict", "model=run", f"input={file}", "output=out.csv"
        )
    result = pd.read_csv("out.csv")
    assert (result["predicted"] == result["label"]).mean() > 0.9


def test_augment_preserves_json_types_and_misaligned_values(run_cli):
    run_cli(
        "task=augment",
        "data.path=zeek-json.log",
        "data.label=label",
        *FAST_OVERRIDES[:2],
        "output=out.jsonl",
    )
    input_lines, output_lines = (
        Path(name).read_text().splitlines() for name in ("zeek-json.log", "out.jsonl")
    )
    for expected, actual in zip(
        map(json.loads, input_lines), map(json.loads, output_lines), strict=False
    ):
        expected.pop("tunnel_parents", None)  # lists are serialized as strings
        assert expected == {key: actual[key] for key in expected}
    run_cli(
        "task=augment",
        "data.path=edge-iiotset.csv",
        "data.label=Attack_type",
        *FAST_OVERRIDES[:2],
        "output=out.parquet",
    )
    expected_ports = pd.read_csv("edge-iiotset.csv", dtype=str)["tcp.dstport"].tolist()
    assert pd.read_parquet("out.parquet")["tcp.dstport"][:250].tolist() == expected_ports


def test_zeek_tutorial_detects_attacks(run_cli):
    page = (ROOT / "docs/zeek.md").read_text()
    Path("attacks.csv").write_text(re.search(r"```csv\n(.*?)```", page, re.S)[1])
    log_text = Path("zeek-conn.log").read_text()
    for label, attacker in (("Scan", "192.0.2.66"), ("Bruteforce", "192.168.7.200")):
        log_text = re.sub(rf"(?m)^(\S+\t\S+\t)\S+(?=.*\t{label}\t)", rf"\g<1>{attacker}", log_text)
    lines = log_text.splitlines()
    unlabelled = (line if line.count("\t") < 9 else line.rsplit("\t", 2)[0] for line in lines)
    Path("conn.log").write_text("\n".join([*unlabelled, ""]))
    Path("new.log").write_text(Path("conn.log").read_text())
    for line in re.findall(r"^    nidaug (.*)", page, re.M):
        run_cli(*shlex.split(line), *FAST_OVERRIDES[:2])
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], namespace := {})
    true_labels = read_flows("zeek-conn.log").set_index("uid")["label"]
    assert len(namespace["alarms"]) > 20
    assert (true_labels[namespace["alarms"]["uid"]] != "Benign").mean() > 0.9


def test_service_names_and_number_lists_are_text():
    Path("ra.csv").write_text(
        Path("argus.binetflow").read_text().replace(",445,S", ",microsoft-ds,S")
    )
    assert {"microsoft-ds", "443"} <= set(read_flows("ra.csv")["Dport"])
    flows = pd.read_csv("tranalyzer_flows.txt", sep="\t", dtype=str)
    flows.assign(numHdrs=["3;4", *flows["numHdrs"][1:]]).to_csv("t2.txt", sep="\t", index=False)
    assert read_flows("t2.txt")["numHdrs"][:2].tolist() == ["3;4", "3"]


@pytest.mark.parametrize("index", [0, 299])
def test_single_service_name_is_text_in_any_chunk(monkeypatch, index):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 1024)
    ports = [str(port) for port in range(50_000, 50_300)]
    ports[index] = "fido"
    rows = "".join(f"1,tcp,{port}\n" for port in ports)
    Path("ra.csv").write_text("Dur,Proto,Sport\n" + rows)
    assert read_flows("ra.csv")["Sport"].tolist() == ports


def test_all_zero_column_becomes_text_in_later_chunk(monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 1024)
    Path("late.csv").write_text("url,n\n" + "0,1\n" * 900 + "a/b,2\nc/d,3\n")
    assert read_flows("late.csv")["url"].tolist() == ["0"] * 900 + ["a/b", "c/d"]
