"""`task=predict` on standard input and output."""

import io
import json
import signal
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest
from conftest import ROOT, build_command

from nidaug import LightGBMDetector, cli, read_flows
from nidaug.io import streaming

CASES = ROOT / "tests/cases"
FILES = {
    "csv": "tables/flows.csv",
    "zeek": "sensors/zeek-conn.log",
    "json": "sensors/zeek-json.log",
    "eve": "sensors/suricata-eve.json",
}


class ShortReadStream(io.RawIOBase):
    """A stream that returns at most `read_size` bytes per read, regardless of line breaks."""

    def __init__(self, data, read_size):
        self.data, self.read_size = io.BytesIO(data), read_size

    def read(self, _):
        return self.data.read(self.read_size)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    model_directory = tmp_path_factory.mktemp("models")
    for name, file in FILES.items():
        X = read_flows(CASES / file).select_dtypes("number").iloc[:, -4:]
        feature = X[X.nunique().idxmax()]
        y = (feature > feature.median()).map({True: "attack", False: "normal"})
        LightGBMDetector(n_trees=5).fit(X, y).save(model_directory / name)
    return model_directory


@pytest.fixture
def predict_from_stdin(working_directory, models, monkeypatch, capsysbinary):
    """Return a function that runs `task=predict` on stdin data and returns stdout and stderr."""

    def run_predict(file_format, data, *options, read_size=300):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(ShortReadStream(data, read_size)))
        monkeypatch.setattr(streaming, "_MAX_QUEUED_BLOCKS", 1)
        arguments = ["task=predict", f"model={models / file_format}", "input=-", *options]
        monkeypatch.setattr(sys, "argv", ["nidaug", *arguments])
        capsysbinary.readouterr()
        cli.main()
        stdout, stderr = capsysbinary.readouterr()
        Path("piped.txt").write_bytes(stdout)
        return stdout, stderr.decode()

    return run_predict


def read_sample_lines(file_format, max_lines=60):
    return (CASES / FILES[file_format]).read_bytes().splitlines(keepends=True)[:max_lines]


@pytest.mark.parametrize("file_format", FILES)
def test_stream_matches_file_predictions_and_input_format(predict_from_stdin, file_format):
    Path("in.log").write_bytes(data := b"".join(read_sample_lines(file_format)))
    predict_from_stdin(file_format, b"", "input=in.log", "output=file.csv")
    expected = read_flows("file.csv").filter(regex="predicted|probability")
    for options in ([], ["input=in.log", "output=-"]):
        stdout, stderr = predict_from_stdin(file_format, data, *options, read_size=len(data) // 9)
        assert stdout[:2] == data[:2]
        assert f"Wrote standard output: {len(expected)} rows" in stderr
        actual, input_flows = read_flows("piped.txt"), read_flows("in.log")
        pd.testing.assert_frame_equal(actual[expected.columns], expected, check_dtype=False)
        pd.testing.assert_frame_equal(actual[input_flows.columns], input_flows, check_dtype=False)
    predict_from_stdin(
        file_format,
        data,
        "output=live.csv",
        "alarms_only=true",
        "explain=true",
        read_size=len(data) // 9,
    )
    assert (
        read_flows("live.csv")["predicted"].tolist()
        == ["attack"] * (expected["predicted"] == "attack").sum()
    )


@pytest.mark.parametrize("read_size", [400, 10**6])
@pytest.mark.parametrize("file_format", FILES)
@pytest.mark.thorough
def test_only_invalid_lines_are_skipped_and_reported(predict_from_stdin, file_format, read_size):
    lines = read_sample_lines(file_format, 24)
    predict_from_stdin(file_format, b"".join(lines), read_size=read_size)
    expected = read_flows("piped.txt")["predicted"]
    for index, invalid_line in (
        (12, lines[12][:9] + b"\n"),
        (15, b"\xff\x81 nonsense\n"),
        (20, b'"lots"\n'),
    ):
        lines.insert(index, invalid_line)
    _, stderr = predict_from_stdin(file_format, b"".join(lines), read_size=read_size)
    assert read_flows("piped.txt")["predicted"].equals(expected)
    assert all(f"Skipped line {line_number}:" in stderr for line_number in (13, 16, 21))
    assert "invalid lines: 3." in stderr


def test_stream_with_title_invalid_value_and_no_final_newline(predict_from_stdin):
    header, *rows = read_sample_lines("csv", 6)
    rows[1] = b"lots" + rows[1][rows[1].index(b",") :]
    stdout, stderr = predict_from_stdin(
        "csv", b"".join([b"\xef\xbb\xbfMy flows\n", header, *rows, header, rows[0].strip()])
    )
    assert len(stdout.splitlines()) == 6
    assert "Skipped line 4: " in stderr
    assert "'lots'" in stderr


def test_absent_json_key_is_read_as_missing(predict_from_stdin):
    rows = read_flows(CASES / FILES["csv"])[:3].to_dict("records")
    del rows[0]["packets"]
    data = "".join(f"{json.dumps(row)}\n" for row in [{"other": 1}, *rows]).encode()
    stdout, _ = predict_from_stdin("csv", data, read_size=40)
    assert [json.loads(line).get("packets") for line in stdout.splitlines()][-3:] == [
        None,
        rows[1]["packets"],
        rows[2]["packets"],
    ]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (b"", [], "ended before"),
        ("a,b\n1,2\n".encode("utf-16"), [], "data.encoding"),
        (b"a,b,c\n1,2,3\n", [], "lacks columns"),
        (b"".join(read_sample_lines("csv")[5:]), [], "tail -n"),
        (b'{"a": 1}\n', [], "No line"),
        (b"".join(read_sample_lines("csv")), ["output=out.parquet"], ".csv, .tsv or .jsonl"),
        (
            b"".join(read_sample_lines("csv"))
            + b"bytes_in,duration,bytes_out,packets,Label\n1,2,3,4,DoS\n",
            [],
            "header with different columns",
        ),
    ],
)
def test_unreadable_stream_exits_with_error(predict_from_stdin, data, options, message):
    with pytest.raises(SystemExit, match=message):
        predict_from_stdin("csv", data, *options)


@pytest.mark.skipif(sys.platform == "win32", reason="requires POSIX signals")
@pytest.mark.parametrize(("termination", "exit_code"), [("interrupt", 130), ("closed pipe", 0)])
def test_predictions_are_flushed_before_eof_and_exit_is_clean(
    working_directory, models, termination, exit_code
):
    header, *rows = read_sample_lines("csv")
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    arguments = build_command("task=predict", f"model={models / 'csv'}", "input=-")
    with subprocess.Popen(arguments, bufsize=0, **pipes) as process:
        process.stdin.write(header + rows[0])
        assert b"predicted" in process.stdout.readline()
        for row, next_row in pairwise(rows[:4]):
            assert process.stdout.readline().startswith(row.strip())
            process.stdin.write(next_row)
        process.stdout.readline()
        if termination == "interrupt":
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
            process.stdin.write(rows[0])
        assert process.wait(60) == exit_code
        stderr = process.stderr.read().decode()
    assert "Wrote standard output: 4 rows" in stderr
    assert "Traceback" not in stderr
    assert "Exception" not in stderr


@pytest.mark.parametrize(
    "output", ["alarms.csv", pytest.param("alarms.jsonl", marks=pytest.mark.thorough)]
)
def test_restarted_stream_appends_to_its_output(predict_from_stdin, output):
    lines = read_sample_lines("json", 6)
    predict_from_stdin("json", b"".join(lines[:3]), f"output={output}", read_size=10**6)
    Path(output).write_bytes(Path(output).read_bytes().rstrip(b"\n"))
    reordered = (json.dumps(dict(reversed(json.loads(line).items()))) for line in lines[3:])
    data = "".join(f"{line}\n" for line in reordered).encode()
    predict_from_stdin("json", data, f"output={output}", read_size=10**6)
    assert read_flows(output)["uid"].tolist() == [json.loads(line)["uid"] for line in lines]


@pytest.mark.parametrize(
    "output", ["other.csv", pytest.param("other.jsonl", marks=pytest.mark.thorough)]
)
def test_stream_does_not_append_to_file_with_other_columns(predict_from_stdin, output):
    Path(output).write_text("a,b\n1,2")
    with pytest.raises(SystemExit, match=f"output={output}.*other columns"):
        predict_from_stdin("csv", b"".join(read_sample_lines("csv", 3)), f"output={output}")
    assert Path(output).read_text() == "a,b\n1,2"


def test_stream_header_has_features_that_the_first_line_lacks(predict_from_stdin):
    rows = read_flows(CASES / FILES["csv"])[:2].to_dict("records")
    del rows[0]["packets"]
    lines = [f"{json.dumps(row)}\n".encode() for row in rows]
    predict_from_stdin("csv", b"".join(lines), "output=out.csv", read_size=len(lines[0]))
    assert read_flows("out.csv")["packets"].fillna(-1).tolist() == [-1, rows[1]["packets"]]


@pytest.mark.parametrize(
    ("file_format", "read_size"),
    [("zeek", 300), pytest.param("json", 10**6, marks=pytest.mark.thorough)],
)
def test_truncated_last_line_of_log_is_dropped(predict_from_stdin, file_format, read_size):
    data = b"".join(read_sample_lines(file_format, 11))[:-3]
    Path("in.log").write_bytes(data)
    _, stderr = predict_from_stdin(file_format, data, read_size=read_size)
    assert read_flows("piped.txt")["uid"].equals(read_flows("in.log")["uid"])
    assert "truncated last lines: 1." in stderr


def test_unterminated_last_line_of_csv_is_reported(predict_from_stdin):
    stdout, stderr = predict_from_stdin("csv", b"".join(read_sample_lines("csv", 4)).strip())
    assert len(stdout.splitlines()) == 4
    assert "line 4) has no line terminator" in stderr


@pytest.mark.thorough
def test_json_stream_may_start_with_comments(predict_from_stdin):
    data = b"".join([b"# exported\n// today\n", *read_sample_lines("json", 2)])
    assert len(predict_from_stdin("json", data)[0].splitlines()) == 2


def test_output_does_not_overwrite_redirected_stdin(run_cli_expecting_error, models, monkeypatch):
    Path("in.csv").write_bytes(data := b"".join(read_sample_lines("csv")))
    with Path("in.csv").open() as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        assert "never replaced" in run_cli_expecting_error(
            "task=predict", f"model={models / 'csv'}", "input=-", "output=in.csv"
        )
    assert Path("in.csv").read_bytes() == data
