"""`python -m benchmarks.results [SWEEP ...]` runs the sweeps of docs/results.md, and updates it.

In that page, `<!-- sweep NAME -->` precedes a command, and `<!-- table NAME -->` a table of its
metrics. A table keeps its rows and columns, and columns named "Paper..." keep their values. All
metrics of a sweep are written to docs/results/NAME.csv, and the suite's recall also to the README.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd

from nidaug.datasets.download import get_data_directory
from nidaug.errors import validate_choice
from nidaug.files import write_text
from nidaug.reporting.metric_tables import (
    HEADLINE_METRICS,
    THRESHOLD_FREE_METRICS,
    UNSEEN_ATTACK_METRICS,
)
from nidaug.reporting.summary import Summary, build_summary
from nidaug.reporting.summary_files import format_markdown_table

PAGE, README = Path("docs/results.md"), Path("README.md")
_OUTPUT_DIRECTORY = Path("outputs/results")
_OVERRIDES = f"trainer.threads=1 data.val_size=0 logger=csv cache={_OUTPUT_DIRECTORY}/.cache"
_COMMAND_PATTERN = re.compile(r"<!-- sweep (\w+) -->\n\n((?: {4}.+\n)+)")
_DATASET_TITLES = {
    "suite_unsw": "One UNSW-NB15 partition",
    "suite_cic": "A CIC-IDS2017 subset",
    "suite_rtiot": "RT-IoT2022",
    "suite_nfbotiot": "An NF-BoT-IoT-v2 subset",
    "suite_nslkdd": "NSL-KDD, on KDDTest+",
}
_CAP_TITLES = {"10": "10 labels per rare class", "50": "50 labels", "null": "All labels"}


def run_sweep(command: str, sweep_directory: Path) -> None:
    """Run `command` on one thread, so that its metrics do not depend on the number of cores."""
    data_directory = get_data_directory().resolve()
    variables = {
        "UNSW": str(data_directory / "unsw-nb15"),
        "CIC": str(data_directory / "cic-ids2017"),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    command = f"{command.strip()} {_OVERRIDES} hydra.sweep.dir={sweep_directory}"
    subprocess.run(command, shell=True, check=True, env=os.environ | variables)


def update_tables(page: str, name: str, summary: Summary) -> str:
    """Return `page` with the metrics of `summary` in the tables of the sweep `name`."""
    values = {
        (row.iloc[0], column): value
        for table in summary.build_tables().values()
        for _, row in table.iterrows()
        for column, value in row.items()
    }

    def update_table(match: re.Match[str]) -> str:
        header, _, *rows = (
            [cell.strip() for cell in line.split("|")[1:-1]] for line in match[2].splitlines()
        )
        table = pd.DataFrame(rows, columns=header)
        for column in header[1:]:
            if not column.startswith("Paper"):
                table[column] = [values[row[0], column] for row in rows]
        return f"{match[1]}{format_markdown_table(table)}\n"

    return _compile_table_pattern(name).sub(update_table, page)


def build_recall_table(suite: Summary) -> pd.DataFrame:
    """Tabulate minority-class recall at equal FPR, as `weighted LightGBM → the defaults`."""
    recalls = suite.metrics.set_index(["metric", "variant"])["mean"]["rare_recall_at_budget"]

    def format_recalls(data: str, cap: str) -> str:
        variants = (
            f"data={data}, data.cap={cap}, {name}" for name in ("weighted_lightgbm", "full")
        )
        return " → ".join(f"{100 * recalls[variant]:.1f}" for variant in variants)

    rows = [
        [title, *(format_recalls(data, cap) for cap in _CAP_TITLES)]
        for data, title in _DATASET_TITLES.items()
    ]
    return pd.DataFrame(rows, columns=["Dataset", *_CAP_TITLES.values()])


def publish_results(name: str, summary: Summary) -> None:
    """Write the metrics of the sweep `name` to the results page, its CSV file and the README."""
    write_text(PAGE, update_tables(PAGE.read_text(encoding="utf-8"), name, summary))
    full_table = summary.build_table(
        list(summary.metric_labels),
        (*HEADLINE_METRICS, *THRESHOLD_FREE_METRICS, *UNSEEN_ATTACK_METRICS),
    )
    csv_text = full_table.to_csv(index=False, lineterminator="\n")
    write_text(PAGE.with_suffix("") / f"{name}.csv", csv_text)
    if name == "suite":
        text, table = (
            README.read_text(encoding="utf-8"),
            format_markdown_table(build_recall_table(summary)),
        )
        write_text(README, _compile_table_pattern(name).sub(rf"\g<1>{table}\n", text))


def _compile_table_pattern(name: str) -> re.Pattern[str]:
    return re.compile(rf"(<!-- table {name} -->\n\n)((?:\|.*\n)+)")


def main(names: list[str]) -> None:
    commands = dict(_COMMAND_PATTERN.findall(PAGE.read_text(encoding="utf-8")))
    validate_choice("sweep", names, commands)
    for name in names or commands:
        run_sweep(commands[name], _OUTPUT_DIRECTORY / name)
        publish_results(name, build_summary(_OUTPUT_DIRECTORY / name))


if __name__ == "__main__":
    main(sys.argv[1:])
