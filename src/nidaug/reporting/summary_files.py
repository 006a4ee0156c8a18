"""Output of a sweep summary as Markdown, CSV, LaTeX and HTML, with user-supplied text escaped."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
from pylatexenc.latexencode import unicode_to_latex

from nidaug.files import write_atomically, write_text
from nidaug.io.escaping import escape_formula
from nidaug.reporting.metric_tables import HEADLINE_METRICS, THRESHOLD_FREE_METRICS
from nidaug.reporting.page import Section, write_page
from nidaug.reporting.plots import plot_comparison, plot_confusion_matrix, plot_learning_curves
from nidaug.reporting.summary import MAIN_TABLE_CAPTIONS, Summary

_MARKDOWN_SPECIALS = re.compile(r"[\\`*<>|&$]|(?<![^\W_])_|_(?![^\W_])|\](?=\()")
_PLOTTED_METRICS = [*HEADLINE_METRICS[:3], *THRESHOLD_FREE_METRICS]


def write_summary(sweep_directory: Path, summary: Summary) -> dict[str, bytes]:
    """Write `summary` to `sweep_directory`, and return its PNG plots: none if no job finished."""
    tables, plots, metrics = {}, {}, summary.metrics
    if not metrics.empty:
        tables = summary.build_tables()
        if len(curves := summary.compute_learning_curves()):
            plots["labelling"] = plot_learning_curves(curves)
        plotted = metrics[metrics["metric"].isin(_PLOTTED_METRICS)].dropna(subset="mean")
        plots["comparison"] = plot_comparison(plotted)
        with write_atomically(sweep_directory / "summary.png") as temporary_path:
            temporary_path.write_bytes(next(iter(plots.values())))
    escaped = metrics.map(lambda value: escape_formula(value) if isinstance(value, str) else value)
    latex = "\n".join(_format_latex_table(title, table) for title, table in tables.items())
    write_text(sweep_directory / "summary.md", _format_markdown(summary, tables))
    write_text(sweep_directory / "summary.csv", escaped.to_csv(index=False, lineterminator="\n"))
    write_text(sweep_directory / "summary.tex", latex)
    sections = [Section("Failed jobs", summary.failures), Section("Stale jobs", summary.stale_jobs)]
    for title, table in tables.items():
        sections.append(Section(title, table, MAIN_TABLE_CAPTIONS.get(title, "")))
    if tables and not (summary.methods or summary.search_result):
        sections += _build_confusion_sections(summary)
    sections[2:2] = [
        Section("Miss rate against label count", plots.get("labelling")),
        Section("Mean and standard deviation over seeds", plots.get("comparison")),
    ]
    write_page(
        sweep_directory / "report.html", summary.title, summary.format_conclusions(), sections
    )
    return plots


def _build_confusion_sections(summary: Summary) -> Iterator[Section]:
    """Yield the confusion matrices of the best variant and of its baseline."""
    caption = "Summed over seeds. Each job's report has its curves, losses and distributions."
    for variant in dict.fromkeys(summary.best_row[["variant", "baseline"]]):
        if variant in summary.runs:
            matrix = summary.sum_confusion_matrices(variant)
            plot = plot_confusion_matrix(list(matrix), matrix.to_numpy())
            yield Section(f"Confusion matrix of {variant}", plot, caption)


def format_markdown_table(table: pd.DataFrame) -> str:
    """Format a `table` of strings as a Markdown pipe table."""
    return _format_table(table, _escape_markdown, "pipe")


def _format_markdown(summary: Summary, tables: dict[str, pd.DataFrame]) -> str:
    blocks = [
        f"# {_escape_markdown(summary.title)}",
        *map(_escape_markdown, summary.format_conclusions()),
    ]
    for title, table in tables.items():
        caption = MAIN_TABLE_CAPTIONS.get(title)
        blocks += filter(None, [f"## {title}", caption, format_markdown_table(table)])
    for title, lines in {"Failed jobs": summary.failures, "Stale jobs": summary.stale_jobs}.items():
        if lines:
            blocks += [f"## {title}", "\n".join(f"- {_escape_markdown(line)}" for line in lines)]
    return "\n\n".join(blocks) + "\n"


def _format_latex_table(title: str, table: pd.DataFrame) -> str:
    return f"% {title}\n{_format_table(table, _escape_latex, 'latex_raw')}\n"


def _format_table(table: pd.DataFrame, escape: Callable[[str], str], table_format: str) -> str:
    alignments = ["left", *["right"] * (table.shape[1] - 1)]
    escaped = table.map(escape).rename(columns=escape)
    return escaped.to_markdown(
        index=False, tablefmt=table_format, colalign=alignments, disable_numparse=True
    )


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIALS.sub(r"\\\g<0>", text)


def _escape_latex(text: str) -> str:
    # Without braces, a bracket at the start of a row is parsed as the previous row's spacing.
    return unicode_to_latex(text, unknown_char_warning=False).replace("[", "{[}")
