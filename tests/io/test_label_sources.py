"""Labels from the rules of `data.labels`, and from file names."""

import gzip
import random
from datetime import UTC, datetime, timedelta, timezone
from ipaddress import ip_address, ip_network
from pathlib import Path

import pandas as pd
import pytest

from nidaug import InputError
from nidaug.datasets.loading import load_dataset
from nidaug.datasets.preparation import prepare_dataset
from nidaug.datasets.spec import DataSpec

pytestmark = pytest.mark.usefixtures("log")
START = 1_709_366_400  # 2024-03-02 08:00 UTC
HOSTS = ["192.0.2.66", "192.168.7.200", "2001:db8::66", "10.0.0.13"]
FLOWS = [(START + 60 * minute, host) for minute in range(-20, 40) for host in HOSTS]
HEADER = "id.orig_h,start,end,label"
WINDOW = "2024-03-02 08:00:00,2024-03-02 08:09:00"  # 10 flows of each host
OFFSET_RULE = "192.168.7.200,2024-03-02 09:00:00+01:00,2024-03-02 09:04:00+01:00,Bruteforce"


@pytest.fixture
def log(working_directory):
    rows = (f"{time}.000000\tC{time}{host}\t{host}\t10.0.1.5\t{time % 7}\n" for time, host in FLOWS)
    Path("conn.log").write_text(
        "#fields\tts\tuid\tid.orig_h\tid.resp_h\torig_bytes\n" + "".join(rows)
    )


def load_with_rules(*lines, path="conn.log", **options):
    Path("rules.csv").write_text("\n".join([*lines, ""]))
    return load_dataset(
        DataSpec.from_name("table", path=path, labels="rules.csv", blank_label="Benign", **options)
    )


@pytest.mark.parametrize(
    ("lines", "expected_count"),
    [
        ([HEADER, OFFSET_RULE, f"192.0.2.66,{WINDOW},Scan"], 10),
        ([HEADER, f"192.0.2.0/24,{WINDOW},Scan"], 10),
        ([HEADER, f"2001:0DB8:0:0:0:0:0:66,{WINDOW},Scan"], 10),
        ([HEADER, f"*,{WINDOW},Scan"], 40),
        ([HEADER, "192.0.2.66,2024-03-02,2024-03-02,Scan"], 60),
        (
            [HEADER, f"192.0.2.66,{START},{START + 540},Scan", f"10.0.0.13,{START},9999999999,DoS"],
            10,
        ),
        ([HEADER, f"192.0.2.66,{START},inf,Scan"], 40),
        ([HEADER, f"192.0.2.66,{START},9999-12-31,Scan"], 40),
        ([HEADER, "192.0.2.66,2024-03-02 09:00:00 CET,2024-03-02 09:09:00 CET,Scan"], 10),
        (["id.orig_h,start_time,End Time,label,comment", f"192.0.2.66,{WINDOW},Scan,nmap"], 10),
        (["address,start,end,label", f"10.0.0.0/8,{WINDOW},Scan"], 40),
        (["ts,id.orig_h,label", "2024-03-02 08:00,192.0.2.66,Scan"], 1),
        ([HEADER, f"192.0.2.66,{WINDOW},Scan", "10.0.0.13,2024-03-03,2024-03-03,DoS"], 10),
    ],
)
def test_rule_matches_expected_flow_count(lines, expected_count):
    assert load_with_rules(*lines).train.counts["Scan"] == expected_count


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([HEADER, "192.0.2.66,2024-03-02 08:20,2024-03-02 08:00,Scan"], "line 2.*before it starts"),
        ([HEADER, OFFSET_RULE, "192.0.2.66,08:00,08:20,Scan"], "line 3.*'08:00'.*no full date"),
        ([HEADER, "192.0.2.66,02/03/2024 08:00,,Scan"], "line 2.*data.time_format"),
        (["attacker,start,end,label", f"192.0.2.66,{WINDOW},Scan"], "'attacker'.*'192.0.2.66'"),
        (["port,start,end,label", f"22,{WINDOW},Scan"], "'port'.*would widen"),
        ([HEADER, f"192.0.2.*,{WINDOW},Scan"], r"line 2.*'192\.0\.2\.\*'"),
        ([HEADER, f"192.0.2.66/24,{WINDOW},Scan"], "line 2.*host bits"),
        ([HEADER, OFFSET_RULE, f"192.0.2.67,{WINDOW},Scan"], "class 'Scan'.*line 3.*192.0.2.67"),
        ([HEADER, OFFSET_RULE, "192.0.2.66,45353.3,45353.4,Scan"], "class 'Scan'.*45353.3"),
        ([HEADER, "192.0.2.66,2024-03-03,,Scan"], "spans 2024-03-02T07:40:00Z.*data.timezone"),
        (
            [HEADER, f"192.0.2.66,{WINDOW},Scan", f"192.0.2.0/24,{WINDOW},Probe"],
            "both 'Probe' and 'Scan', by rules.csv, line 3 and rules.csv, line 2",
        ),
    ],
)
def test_unusable_rule_is_rejected(lines, message):
    with pytest.raises(InputError, match=message):
        load_with_rules(*lines)


def test_notes_count_the_flows_of_each_rule():
    rules = [OFFSET_RULE, f"192.0.2.66,{WINDOW},Scan", f"192.0.2.0/24,{START},,Scan", "::1,,,Scan"]
    assert [note for note in load_with_rules(HEADER, *rules).notes if "matched" in note] == [
        "Flows matched by rules.csv, line 2 (Bruteforce): 5.",
        "Flows matched by rules.csv, line 3 (Scan): 10.",
        "Flows matched by rules.csv, line 4 (Scan): 40.",
        "Flows matched by rules.csv, line 5 (Scan): 0.",
    ]
    notes = load_with_rules("address,label", *(f"192.0.2.{n},Scan" for n in range(99))).notes
    assert "99 rules of Scan: 60. Rules without a match: 98, first at rules.csv, line 2" in str(
        notes
    )


def test_class_may_match_only_the_test_file():
    Path("test.log").write_text(Path("conn.log").read_text().replace("192.0.2.66", "192.0.2.67"))
    rules = ("address,label", "192.0.2.66,Scan", "192.0.2.67,DoS")
    assert load_with_rules(*rules, test_path="test.log").test.counts == {"Benign": 180, "DoS": 60}


def test_time_options_apply_to_rules():
    options = {"timezone": "America/New_York", "time_format": "%m/%d/%Y %H:%M"}
    rules = ["192.0.2.66,03/02/2024 3:00,03/02/2024 3:09,Scan", "10.0.0.13,,9999-12-31,DoS"]
    dataset = load_with_rules(HEADER, *rules, **options)
    assert dataset.train.counts == {"Benign": 170, "DoS": 60, "Scan": 10}


def test_cicflowmeter_placeholder_label_and_day_first_dates():
    times = pd.date_range("2024-03-02 07:50", periods=30, freq="min")
    columns = {"Timestamp": times.strftime("%d/%m/%Y %I:%M:%S %p"), "Label": "NeedManualLabel"}
    flows = pd.DataFrame({"Flow Duration": 1, "Flow IAT Mean": 2} | columns)
    flows.to_csv("cic.csv", index=False)
    dataset = load_with_rules("start,end,label", f"{WINDOW},Scan", path="cic.csv")
    assert dataset.train.counts == {"Benign": 20, "Scan": 10}
    flows.assign(Label="DoS").to_csv("cic.csv", index=False)
    with pytest.raises(InputError, match="line 2 already has the label 'DoS'"):
        load_with_rules("start,end,label", f"{WINDOW},Scan", path="cic.csv")


def spell_time(seconds, rng):
    zone = timezone(timedelta(minutes=rng.choice([-480, 60, 330])))
    utc, local = datetime.fromtimestamp(seconds, UTC), datetime.fromtimestamp(seconds, zone)
    formats = ["%Y-%m-%d %H:%M:%S", "%Y/%m/%d %I:%M %p", "%d %b %Y %H:%M UTC", "%Y%m%dT%H%M%SZ"]
    numbers = [str(seconds * unit) for unit in (1, 10**3, 10**9)]
    return rng.choice([*map(utc.strftime, formats), local.isoformat(), *numbers])


def spell_network(network, rng):
    spellings = [str(network), network.exploded.upper()]
    if network.num_addresses == 1:
        address = network.network_address
        padded = ".".join(f"{octet:03}" for octet in address.packed)
        extras = [padded, f"::ffff:{address}"] if address.version == 4 else [f"[{address}]"]
        spellings += [str(address), address.exploded, *extras]
    return rng.choice(spellings)


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.thorough) for seed in range(4, 30))]
)
def test_labels_are_independent_of_rule_order_and_spelling(seed):
    rng, rules = random.Random(seed), []
    for _ in range(5):
        host = ip_address(rng.choice(HOSTS))
        network = ip_network((host, host.max_prefixlen - rng.choice([0, 0, 8, 31])), strict=False)
        start = START + 60 * rng.randrange(-20, 30)
        rules.append((network, start, start + 60 * rng.randrange(25), rng.choice(["Scan", "DoS"])))
    matches = [
        {
            label
            for net, start, end, label in rules
            if ip_address(host) in net and start <= time <= end
        }
        for time, host in FLOWS
    ]
    for _ in range(2):
        rng.shuffle(rules)
        lines = [
            f"{spell_network(net, rng)},{spell_time(start, rng)},{spell_time(end, rng)},{label}"
            for net, start, end, label in rules
        ]
        if any(len(labels) > 1 for labels in matches):
            with pytest.raises(InputError, match="both 'DoS' and 'Scan'"):
                load_with_rules(HEADER, *lines)
        else:
            expected = [min(labels, default="Benign") for labels in matches]
            assert load_with_rules(HEADER, *lines).train.labels.tolist() == expected


def test_class_spelling_is_independent_of_rule_order():
    rules = ["192.0.2.66,scan", "10.0.0.13,Scan"]
    for lines in (rules, rules[::-1]):
        assert load_with_rules("ip,label", *lines).train.counts["Scan"] == 120


def test_time_split_uses_timezone_of_each_value():
    times = ["2024-03-02 15:00+05:00", "2024-03-02 11:00", "2024-03-02 12:00", "2024-03-02 12:30"]
    table = pd.DataFrame({"when": times, "bytes": [1, 2, 3, 4], "label": ["Benign", "DoS"] * 2})
    options = {"label": "label", "time": "when", "test_size": 0.25, "timezone": "+03:00"}
    table.to_csv("flows.csv", index=False)
    dataset = prepare_dataset(DataSpec.from_name("table", path="flows.csv", **options))
    assert dataset.test.features["bytes"].tolist() == [1]


def test_file_name_is_the_class():
    Path("classes").mkdir()
    for name in ("Benign.csv", "mirai.udp.CSV", "Scan.csv.gz", "Scan.pcap.csv.1"):
        data = b"bytes,packets\n5,1\n7,2\n"
        Path("classes", name).write_bytes(gzip.compress(data) if name.endswith("gz") else data)
    dataset = load_dataset(DataSpec.from_name("table", path="classes", label_from="filename"))
    assert dataset.train.counts == {"Benign": 2, "Scan": 4, "mirai.udp": 2}
    assert list(dataset.train.features) == ["bytes", "packets"]


def test_error_names_test_file_without_label_column():
    Path("train.csv").write_text("bytes,Label\n1,Benign\n2,DoS\n")
    Path("test.csv").write_text("bytes,Class\n1,Benign\n")
    spec = DataSpec.from_name("table", path="train.csv", test_path="test.csv", label="Label")
    with pytest.raises(InputError, match=r"data\.label .* test\.csv.*'Label'"):
        load_dataset(spec)
