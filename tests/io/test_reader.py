import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from nidaug import InputError, read_flows
from nidaug.datasets.labels import normalize_labels
from nidaug.io.formats import text

CLEAN_CSV = (
    "port,bytes,rate,proto,Label\n80,1200,1.5,tcp,Déni\n49320,7,0.25,udp,ok\n22,-1,3,tcp,ok\n"
)
EXPECTED = pd.DataFrame(
    {
        "port": [80, 49320, 22],
        "bytes": [1200, 7, -1],
        "rate": [1.5, 0.25, 3],
        "proto": ["tcp", "udp", "tcp"],
        "Label": ["Déni", "ok", "ok"],
    }
)
DECIMAL_COMMA_CSV = CLEAN_CSV.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN_CSV.split("\n", 1)
CSV_VARIANTS = {
    "clean": CLEAN_CSV.encode(),
    "bom and crlf": CLEAN_CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "windows": CLEAN_CSV.encode("cp1252"),
    "utf-16 tabs": CLEAN_CSV.replace(",", "\t").encode("utf-16"),
    "semicolons": CLEAN_CSV.replace(",", ";").encode(),
    "decimal commas": DECIMAL_COMMA_CSV.encode(),
    "decimal commas and thousands": DECIMAL_COMMA_CSV.replace("1200", "1.200").encode(),
    "quoted thousands": CLEAN_CSV.replace("1200", '"1,200"').encode(),
    "title": f"Flows of Monday\n\n{CLEAN_CSV}".encode(),
    "padded title": f"Flows of Monday;;;;\n;;;;\n{DECIMAL_COMMA_CSV}".encode(),
    "empty rows": f"\n{CLEAN_CSV}".replace("\n22", "\n\n,,,,\n  \n22").encode(),
    "repeated header": CLEAN_CSV.replace("\n22", f"\n{HEADER}\n22").encode(),
    "spaces": CLEAN_CSV.replace(",", ", ").encode(),
    "hex port": CLEAN_CSV.replace("49320", "0xc0a8").encode(),
    "no last newline": CLEAN_CSV.strip().encode(),
}
COMPRESSORS = {
    "gz": gzip.compress,
    "GZ": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content, **options):
        path = tmp_path / "flows.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_flows(path, **options)

    return write_and_read


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variant_matches_clean_file(read_content, variant):
    pd.testing.assert_frame_equal(read_content(CSV_VARIANTS[variant]), EXPECTED)


def test_directory_and_glob_are_read_in_sorted_order(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN_CSV.encode()))
    EXPECTED.iloc[::-1, ::-1].to_parquet(tmp_path / "b.parquet", index=False)
    with zipfile.ZipFile(tmp_path / "c.zip", "w") as archive:
        archive.writestr("days/monday.csv", DECIMAL_COMMA_CSV)
        archive.writestr("__MACOSX/._monday.csv", b"\0")
    (tmp_path / "README.txt").write_text("not a table")
    expected = pd.concat([EXPECTED, EXPECTED[::-1], EXPECTED], ignore_index=True)
    pd.testing.assert_frame_equal(read_flows(tmp_path), expected)
    pd.testing.assert_frame_equal(read_flows(tmp_path / "*.gz"), EXPECTED)


@pytest.mark.parametrize(("delimiter", "last_value"), [(",", "2.5"), (";", "2,5"), (";", "2.5")])
def test_integer_column_is_promoted_to_float_in_later_chunk(
    read_content, monkeypatch, delimiter, last_value
):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 1024)
    rows = ["n;service;y", *["1;-;a"] * 3000, f"{last_value};dns;b"]
    frame = read_content("\n".join(row.replace(";", delimiter) for row in rows))
    assert frame["n"].tolist() == [1] * 3000 + [2.5]
    assert frame["service"].tolist() == ["-"] * 3000 + ["dns"]


def test_null_tokens_are_missing_only_in_numeric_columns(read_content):
    frame = read_content("x,x, kind\nNaN,1000000000001,NA\nInfinity,-1,None\n,2,-\n-,3,dns\n")
    assert list(frame) == ["x", "x.1", "kind"]
    np.testing.assert_array_equal(frame["x"], [np.nan, np.inf, np.nan, np.nan])
    assert frame["x.1"].tolist() == [10**12 + 1, -1, 2, 3]
    assert frame["kind"].tolist() == ["NA", "None", "-", "dns"]


def test_addresses_stay_text_and_long_integers_stay_exact(read_content):
    frame = read_content("peer,ns,rate\n192.168.100.200,1700000000000000001,1.250\n")
    assert frame.iloc[0].tolist() == ["192.168.100.200", 1700000000000000001, 1.25]


def test_options_resolve_ambiguous_input(read_content):
    pd.testing.assert_frame_equal(read_content(BODY, columns=HEADER.split(",")), EXPECTED)
    assert read_content("a;y\n1,234;x\n", decimal=",")["a"][0] == 1.234
    assert read_content("a;y\n1,234;x\n", decimal=".")["a"][0] == 1234
    assert read_content("a,y\n007,x\n", categorical=["a"])["a"][0] == "007"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (f"{HEADER}\n", "no rows"),
        (BODY, "no header line.*data.columns"),
        (f"{CLEAN_CSV}\n25,many,1,tcp,ok\n", "line 6: column 'bytes' must be numeric.*'many'"),
        (f"{CLEAN_CSV}25,3\n", "line 5 has 2 fields, expected 5"),
        ("a,y\n12 ms,x\n7 ms,x\n", "line 2.*'12 ms'"),
        ("a;y\n1.234;x\n7;x\n", "'1.234'.*data.decimal"),
        ("a;y\n1,234;x\n7;x\n", "line 2.*data.decimal"),
        (b"\x89PNG\r\n\x1a\n\0\0\x81\xff\0", "flows.csv"),
    ],
)
def test_invalid_file_raises_input_error(read_content, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content)


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_file_is_read_only_if_complete(tmp_path, suffix):
    path = tmp_path / f"a.csv.{suffix}"
    path.write_bytes(COMPRESSORS[suffix](CLEAN_CSV.encode()))
    pd.testing.assert_frame_equal(read_flows(path), EXPECTED)
    path.write_bytes(COMPRESSORS[suffix]((CLEAN_CSV + BODY * 500).encode())[:-20])
    with pytest.raises(InputError, match="cannot be read"):
        read_flows(path)


def test_glob_excludes_hidden_files(tmp_path):
    for name in ("a.csv", "._a.csv"):
        (tmp_path / name).write_bytes(CLEAN_CSV.encode())
    pd.testing.assert_frame_equal(read_flows(tmp_path / "*.csv"), EXPECTED)


def test_nested_zip_is_rejected_instead_of_partly_read(tmp_path):
    with zipfile.ZipFile(tmp_path / "inner.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", CLEAN_CSV)
        archive.writestr("b.csv", CLEAN_CSV)
    with zipfile.ZipFile(tmp_path / "outer.zip", "w") as archive:
        archive.write(tmp_path / "inner.zip", "inner.zip")
    with pytest.raises(InputError, match=r"inner\.zip"):
        read_flows(tmp_path / "outer.zip")


def test_label_variants_are_normalized():
    dashes = ["-", "–", "\ufffd", "ï¿½", "\x96", "â€“", "?"]
    labels = [f"Web Attack {dash} XSS" for dash in dashes] + [" Fuzzers ", "Fuzzers", "FUZZERS"]
    assert (
        list(normalize_labels(pd.Series(labels))[0]) == ["Web Attack - XSS"] * 7 + ["Fuzzers"] * 3
    )
