"""Which columns are features and which classes are normal, on generated tables."""

import unicodedata

import numpy as np
import pandas as pd
import pytest

from nidaug import InputError
from nidaug.datasets.class_roles import find_normal_classes
from nidaug.datasets.preparation import prepare_dataset
from nidaug.datasets.spec import DataSpec

pytestmark = pytest.mark.usefixtures("working_directory")
COUNTS = {"Benign": 500, "Scan": 70, "Exfil": 30}
ROW_COUNT = sum(COUNTS.values())
EPOCH = 1_700_000_000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def table(rng):
    """Shuffled flows whose features are noise."""
    return pd.DataFrame(
        {
            "duration": rng.lognormal(0, 0.5, ROW_COUNT).round(3),
            "bytes": rng.lognormal(6, 0.6, ROW_COUNT).astype(int),
            "Label": rng.permutation(np.repeat(list(COUNTS), list(COUNTS.values()))),
        }
    )


@pytest.fixture
def seconds(table, rng):
    """Each flow's time since the start of a capture in which the classes follow each other."""
    offsets = table["Label"].map({"Benign": 0, "Scan": 3600, "Exfil": 7200})
    return (offsets + rng.uniform(0, 3000, ROW_COUNT)).round(3)


def prepare_table(table, **overrides):
    table.to_csv("flows.csv", index=False)
    options = {"path": "flows.csv", "label": "Label"} | overrides
    return prepare_dataset(DataSpec.from_name("table", **options))


def find_excluded_columns(table, **overrides):
    return prepare_table(table, **overrides).train.excluded_columns


def test_timestamps_with_outliers_are_excluded(table, seconds, rng):
    microseconds, is_outlier = (EPOCH + seconds) * 1e6, rng.random(ROW_COUNT) < 0.3
    times = {
        "time_start": [f"{EPOCH + int(value)}{rng.integers(10**6)}" for value in seconds],
        "Idle Min": microseconds.mask(is_outlier, rng.integers(10**8, size=ROW_COUNT)),
        "Idle Mean": microseconds.mask(is_outlier, microseconds / 3),
        "Idle Max": microseconds.where(is_outlier, rng.integers(10**8, size=ROW_COUNT)),
        "a": (EPOCH + seconds).mask(is_outlier, -1),
        "b": ((EPOCH + seconds) * 1000).mask(is_outlier, 2**63),
        "c": (45_400 + seconds / 86_400).mask(table.index < 3, 1),
        "d": (20240501 + seconds // 3600).mask(table.index < 3, 19700101),
    }
    assert find_excluded_columns(table.assign(**times)) == dict.fromkeys(times, "time")


def test_source_ports_and_ids_are_found_within_names(table, rng):
    ports = ["src_port_zeek", "NAT Source Port", "postNATSrcPort", "sport_x", "tcp.srcport.1"]
    roles = dict.fromkeys(ports, "source port") | {"src_ip_anon": "address", "tcp_stream_id": "id"}
    features = ["NAT Destination Port", "src_port_bytes", "transport", "dns_query_id"]
    columns = {name: rng.integers(1024, 65_536, ROW_COUNT) for name in (*roles, *features)}
    for name in ("ct_dst_sport_ltm", "dst_host_same_src_port_rate", "src_port_reuse"):
        columns[name] = rng.integers(60, size=ROW_COUNT)
    columns["src_ip_is_private"] = rng.integers(2, size=ROW_COUNT)
    assert find_excluded_columns(table.assign(**columns)) == roles


def test_relative_times_are_excluded_by_name_in_shuffled_file(table, seconds, rng):
    names = ["time_relative", "strt_t", "end_t", "relTime", "FIRST_SWITCHED", "t", "elapsed"]
    names += ["flow_start", "first_pkt_time", "secs_since_start", "sysUptime"]
    durations = ["Elapsed Time (sec)", "response_time", "time_since_last_flow", "flow_time"]
    durations += ["tcp.time_relative", "time_to_first_byte", "frame.time_delta"]
    columns = dict.fromkeys(names, seconds)
    columns |= {name: rng.lognormal(0, 0.5, ROW_COUNT) for name in durations}
    assert find_excluded_columns(table.assign(**columns)) == dict.fromkeys(names, "time")


@pytest.mark.parametrize("order", ["ascending", "descending", "by class", "three captures"])
def test_relative_time_is_excluded_by_row_order(table, seconds, rng, order):
    is_exact = order == "three captures"
    table = table.assign(x=seconds + rng.normal(0, 0 if is_exact else 30, ROW_COUNT))
    keys = {
        "ascending": [seconds],
        "descending": [-seconds],
        "by class": [seconds, table["Label"].factorize(sort=True)[0]],
        "three captures": [seconds, table.index % 3],
    }
    assert find_excluded_columns(table.iloc[np.lexsort(keys[order])]) == {"x": "time"}


@pytest.mark.parametrize("name", ["Timestamp", "stamp"])
@pytest.mark.parametrize("is_text", [False, True])
def test_relative_time_is_excluded_by_known_timestamp(table, seconds, name, is_text):
    timestamps = pd.to_datetime(EPOCH + seconds, unit="s") if is_text else EPOCH + seconds
    table = table.assign(**{name: timestamps, "x": seconds})
    assert find_excluded_columns(table) == {name: "time", "x": "time"}


def test_start_and_end_are_excluded_by_their_difference(table, seconds):
    table = table.assign(a=seconds, b=seconds + table["duration"])
    assert find_excluded_columns(table) == {"a": "time", "b": "time"}


@pytest.mark.parametrize("key", ["Label", "duration", "total_bytes", "f1", "f2", "f3"])
def test_measurements_stay_features_in_sorted_file(table, seconds, rng, key):
    class_indices = table["Label"].factorize(sort=True)[0]
    table = table.assign(
        Timestamp=EPOCH + seconds,
        total_bytes=rng.choice(10**7, ROW_COUNT, replace=False),
        idle_mean=rng.normal(2.02e7, 1e4, ROW_COUNT).round(),  # in the range of YYYYMMDD
        f1=rng.lognormal(class_indices, 0.5),
        f2=rng.normal(10 * class_indices, 1),
        f3=8 - rng.exponential(1, ROW_COUNT),
        f4=1000 * class_indices + rng.integers(200, size=ROW_COUNT),
    )
    assert find_excluded_columns(table.sort_values(key)) == {"Timestamp": "time"}


@pytest.mark.parametrize(
    "name", ["Normal-rate DoS", "Benign-looking scan", "non-benign", "Abnormal"]
)
def test_attack_with_normal_word_is_not_normal(name):
    assert find_normal_classes(["Normal", "Benign_2", name]) == ["Normal", "Benign_2"]


@pytest.mark.parametrize("name", ["Normal-rate Exfil", "Legit account misuse", "BackgroundMiner"])
def test_ambiguous_class_name_requires_data_normal(table, name):
    table = table.replace({"Label": {"Scan": name}})
    with pytest.raises(InputError, match=rf"'{name}'.*data\.normal"):
        prepare_table(table)
    assert prepare_table(table, normal="Benign").normal == ["Benign"]


def test_ambiguous_class_of_test_file_requires_data_normal(table):
    table.replace({"Label": {"Benign": "Benign-Video"}}).to_csv("test.csv", index=False)
    with pytest.raises(InputError, match=r"'Benign-Video'.*data\.normal"):
        prepare_table(table, test_path="test.csv")
    dataset = prepare_table(table, test_path="test.csv", normal=["Benign", "Benign-Video"])
    assert dataset.test.counts == COUNTS


@pytest.mark.parametrize("evidence", ["Class name", "x", "is_attack", None])
def test_contradicted_code_zero_requires_data_normal(table, evidence):
    labels = table.pop("Label")
    label_column = "Class binary" if evidence else "is_benign"
    table[label_column] = (labels == "Benign").astype(int)
    if evidence:
        table[evidence] = labels != "Benign" if evidence == "is_attack" else labels
    with pytest.raises(InputError, match=r"marks class 1 as normal.*data\.normal"):
        prepare_table(table, label=label_column)
    assert prepare_table(table, label=label_column, normal=1).normal == ["1"]


def test_small_class_zero_is_normal_only_if_confirmed(table):
    encoded = table.assign(Label=table["Label"].map({"Exfil": 0, "Benign": 1, "Scan": 2}))
    with pytest.raises(InputError, match=r"it has 30 rows.*data\.normal"):
        prepare_table(encoded)
    names = encoded["Label"].map({0: "Normal", 1: "DoS", 2: "Scan"})
    assert prepare_table(encoded.assign(attack_cat=names)).normal == ["0"]


def test_unicode_forms_of_label_are_one_class(table, rng):
    forms = ["Déni", unicodedata.normalize("NFD", "Déni"), "Déni\u200b"]
    table["Label"] = table["Label"].mask(table["Label"] == "Scan", rng.choice(forms, ROW_COUNT))
    dataset = prepare_table(table, rare=forms[1])
    assert dataset.train.counts == {"Benign": 350, "Déni": 49, "Exfil": 21}
    assert dataset.rare == ["Déni"]


@pytest.mark.parametrize("distinct_count", [1, 2, 5])
@pytest.mark.parametrize("overrides", [{}, {"validation": "rows"}, {"time": "ts"}])
def test_class_with_few_distinct_rows_is_split_by_row(table, rng, distinct_count, overrides):
    worms = pd.DataFrame({"duration": 0, "bytes": np.arange(200) % distinct_count, "Label": "Worm"})
    table = pd.concat([table, worms]).assign(ts=EPOCH + rng.permutation(ROW_COUNT + 200))
    dataset = prepare_table(table, **overrides)
    for flows in (dataset.train, dataset.test):
        assert flows.features["bytes"][flows.labels == "Worm"].nunique() == distinct_count
    if not overrides:
        assert dataset.test.counts == {"Benign": 150, "Exfil": 9, "Scan": 21, "Worm": 60}
    assert set(dataset.test.labels[np.isin(dataset.test.hashes, dataset.train.hashes)]) == {"Worm"}
    assert any(note.startswith("Worm is split by row") for note in dataset.notes)


def test_column_options_apply_to_simulated_rows():
    options = {"drop": "duration", "categorical": "dst_port", "rename": {"packets": "pkts"}}
    dataset = prepare_dataset(DataSpec.from_name("demo", simulated_rows=600, **options))
    features = dataset.train.features
    assert dataset.title == "Simulated flows"
    assert dataset.train.excluded_columns == {"duration": "data.drop"}
    assert {"pkts", "packets", "duration"} & set(features) == {"pkts"}
    assert list(features.select_dtypes(exclude="number")) == ["protocol", "service", "dst_port"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"drop": "durration"}, "Did you mean 'duration'"), ({"path": "x.csv"}, "data=table")],
)
def test_inapplicable_option_on_simulated_rows_is_rejected(overrides, message):
    with pytest.raises(InputError, match=message):
        prepare_dataset(DataSpec.from_name("demo", simulated_rows=600, **overrides))


@pytest.mark.parametrize(("sep", "decimal", "token"), [(",", ".", "-"), (";", ",", "N/A")])
def test_synthetic_rows_use_tokens_of_real_rows(run_cli, table, rng, sep, decimal, token):
    values = [token, token, "Infinity", f"1{decimal}5", f"2{decimal}25"]
    table["depth"] = rng.choice(values, ROW_COUNT)
    table.to_csv("flows.csv", index=False, sep=sep, decimal=decimal)
    options = ("data.path=flows.csv", "data.label=Label", "new_rows=100", "report=false")
    run_cli("task=augment", *options, "logger=csv", "output=out.csv")
    output = pd.read_csv("out.csv", sep=sep, dtype=str, keep_default_na=False)
    depths = output.query("synthetic == '1'")["depth"]
    is_number = depths.str.fullmatch(rf"\d([{decimal}]\d+)?")
    assert is_number.any()
    assert set(depths[~is_number]) == {token, "Infinity"}
