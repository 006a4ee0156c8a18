"""Details of single file formats, as input and as output."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from nidaug import InputError, read_flows
from nidaug.datasets.loading import load_dataset
from nidaug.datasets.spec import DataSpec
from nidaug.io.scanner import TableScanner
from nidaug.io.sources import find_sources
from nidaug.io.writer import open_table_writer

pytestmark = pytest.mark.usefixtures("working_directory")
VPC_LOG = """\
version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end \
action log-status
2 011122223333 eni-0a - - - - - - - 1700000276 1700000336 - NODATA
2 011122223333 eni-0a 192.0.2.21 198.51.100.7 8459 443 6 8 531 1700001419 1700001479 ACCEPT OK
2 011122223333 eni-0a - - - - - - - 1700000276 1700000336 - SKIPDATA
2 011122223333 eni-0a 192.0.2.39 198.51.100.7 5163 22 6 3 689 1700001535 1700001595 REJECT OK
"""
ZEEK_RECORD = {"ts": 1, "uid": "C1", "id.orig_h": "::1", "id.resp_h": "::2", "a": 1, "b": 2}
EVE_RECORD = {"timestamp": 1, "event_type": "flow", "a": 1, "b": 2}


def write_file(content, name="flows.log"):
    Path(name).write_text(content)
    return name


def copy_table(path, output, numeric=()):
    scanner = TableScanner(find_sources(path))
    with open_table_writer(Path(output), scanner, numeric) as write:
        for chunk in scanner:
            write(dict(zip(scanner.names, chunk.batch.columns, strict=True)))
    return Path(output)


def test_zeek_header_sets_the_missing_value_markers():
    header = "#separator \\x09\n#empty_field\tEMPTY\n#unset_field\tUNSET\n"
    header += "#fields\tduration\tservice\tn\n"
    flows = read_flows(write_file(f"{header}UNSET\tEMPTY\t1\n0.5\tdns\t2\n1\tUNSET\t3\n"))
    assert flows["duration"].fillna(-1).tolist() == [-1, 0.5, 1]
    assert flows["service"].isna().tolist() == [True, False, True]


def test_unterminated_number_in_zeek_log_is_truncated_even_if_seen_before():
    flows = read_flows(write_file("#fields\tuid\tresp_bytes\nC1\t20\nC2\t2068\nC3\t20"))
    assert flows["resp_bytes"].tolist() == [20, 2068]


def test_unterminated_last_line_of_csv_is_reported():
    flows = read_flows(write_file("a,b\n1,1808\n2,1", "flows.csv"))
    assert "(flows.csv, line 3) has no line terminator" in flows.attrs["notes"][0]


@pytest.mark.parametrize(
    ("ports", "expected"),
    [
        (["3.10", "3.1", "8.0", "8"], [778, 769, 2048, 8]),
        (["3.10", "3.1", "8.0", "8.0"], [778, 769, 2048, 8]),
    ],
)
def test_nfdump_icmp_type_and_code_stay_distinct(ports, expected):
    columns = dict.fromkeys(["firstSeen", "duration", "srcAddr", "dstAddr", "packets"], 1)
    pd.DataFrame(columns | {"proto": [1, 1, 1, 6], "dstPort": ports}).to_csv("nf.csv", index=False)
    assert read_flows("nf.csv")["dstPort"].tolist() == expected
    for output in ("out.csv", "out.parquet"):
        assert read_flows(copy_table("nf.csv", output, ["dstPort"]))["dstPort"].tolist() == expected


def test_vpc_flow_log_has_only_measurements_as_features():
    dataset = load_dataset(DataSpec.from_name("table", path=write_file(VPC_LOG), label="action"))
    assert dataset.train.features.to_dict("list") == {
        "dstport": [443, 22],
        "protocol": [6, 6],
        "packets": [8, 3],
        "bytes": [531, 689],
    }
    assert "Rows removed as non-flow records: 2." in dataset.notes
    assert copy_table("flows.log", "out.csv").read_text().startswith("version,account-id,")


def test_trailing_spaces_are_not_a_column():
    expected = read_flows(write_file(VPC_LOG))
    pd.testing.assert_frame_equal(read_flows(write_file(VPC_LOG.replace("\n", "  \r\n"))), expected)


@pytest.mark.parametrize("text_type", [pa.string(), pa.large_string(), pa.string_view()])
def test_feather_matches_csv(text_type):
    table = pa.table({"bytes": [1, 2], "proto": pa.array(["tcp", "udp"], text_type)})
    Path("data").mkdir()
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with pa.ipc.new_file("data/flows.feather", table.schema, options=options) as writer:
        writer.write_table(table)
    expected = read_flows(write_file("bytes,proto\n1,tcp\n2,udp\n"))
    pd.testing.assert_frame_equal(read_flows("data"), expected)


def test_json_comment_lines_are_skipped_and_other_text_is_rejected():
    flows = read_flows(write_file('# export\n{"a": 1, "b": 2}\n// more\n{"a": 3}\n'))
    assert flows["a"].tolist() == [1, 3]
    assert flows.attrs["notes"] == ["Rows removed as comment lines: 2."]
    with pytest.raises(InputError, match=r"is JSON, but line 1 .*'My flows'"):
        read_flows(write_file('My flows\n{"a": 1, "b": 2}\n'))


@pytest.mark.parametrize(
    ("record", "key"), [(ZEEK_RECORD, "vlan"), (ZEEK_RECORD, "unlisted"), (EVE_RECORD, "spi")]
)
def test_absent_key_of_sensor_log_is_missing(record, key):
    scanner = TableScanner(find_sources(write_file(json.dumps(record))))
    assert scanner.resolve_columns(["a", "b", key])[key] == key
    assert next(iter(scanner)).batch[key].to_pylist() == [None]
    with pytest.raises(InputError, match="lacks columns"):
        scanner.resolve_columns(["a", "x", "y"])


def test_suricata_spi_is_not_a_feature():
    path = write_file(json.dumps(EVE_RECORD | {"spi": 7, "label": "Benign"}))
    dataset = load_dataset(DataSpec.from_name("table", path=path, label="label"))
    assert dataset.train.excluded_columns["spi"] == "id"


@pytest.mark.parametrize(("output", "header"), [("o.csv.tsv", "a\tb"), ("o.tsv.csv", "a,b")])
@pytest.mark.parametrize("content", ["a,b\n1,2\n", "a\tb\n1\t2\n"])
def test_last_extension_selects_the_delimiter(content, output, header):
    assert copy_table(write_file(content), output).read_text().splitlines()[0] == header
