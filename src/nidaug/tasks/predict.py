"""`task=predict`: label a file or a stream with a saved detector, chunk by chunk."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from nidaug.datasets.column_roles import make_probability_column_names
from nidaug.datasets.table_loader import build_read_options
from nidaug.detectors.base import Detector
from nidaug.detectors.drift import DriftMonitor
from nidaug.detectors.recommended import RecommendedDetector
from nidaug.errors import InputError, validate_choice
from nidaug.io.metadata import Chunk, EmptyFileError
from nidaug.io.reader import TableReader
from nidaug.io.scanner import TableScanner
from nidaug.io.sources import STDIO_PATH
from nidaug.io.streaming import INVALID_LINES, StdinReader, StreamScanner
from nidaug.io.writer import open_table_writer, validate_output
from nidaug.reporting.terminal import redirect_messages_to_stderr
from nidaug.tasks.job import Job
from nidaug.tasks.output_directory import initialize_output_directory
from nidaug.tasks.saved_model import SavedModel, validate_new_columns, validate_no_labels
from nidaug.tasks.scoring import PredictionScorer

_PROBABILITY_DECIMALS = 6
_logger = logging.getLogger(__name__)


def run(job: Job) -> None:
    """Write the input of `job` with each row's predicted class and probabilities."""
    is_streaming = job.config["input"] == STDIO_PATH
    default_output = STDIO_PATH if is_streaming else job.directory / "labelled.csv"
    output = Path(job.config["output"] or default_output).expanduser()
    model = SavedModel.from_job(job)
    _apply_options(job, model.detector)
    with redirect_messages_to_stderr(is_streaming or str(output) == STDIO_PATH):
        if is_streaming:
            _predict_stream(job, model, output)
        else:
            _predict_chunks(job, model, model.open_input(job), output)


def _predict_stream(job: Job, model: SavedModel, output: Path) -> None:
    stdin = StdinReader(model.spec.encoding or "utf-8")
    if model.spec.labels or model.spec.label_from:
        raise InputError("data.labels and data.label_from need a file as the input, got input=-.")
    if stdin.is_same_file(output):
        raise InputError(f"{output} is an input, and is never replaced. Choose another output.")
    with stdin.handle_signals():
        _logger.info("Reading standard input.")
        try:
            _predict_chunks(
                job,
                model,
                StreamScanner(stdin, build_read_options(model.spec), _log_warning),
                output,
            )
        except EmptyFileError:
            if not stdin.signal:
                raise
    if stdin.signal:
        sys.exit(128 + stdin.signal)


def _apply_options(job: Job, detector: Detector) -> None:
    for name in ("explain", "alarms_only"):
        validate_choice(name, [job.config[name]], [False, True])
        if job.config[name] and not detector.normal_classes_:
            raise InputError(f"{name}=true needs a model with a normal class.")
    if job.config["explain"]:
        detector.validate_explainable()
    if "detector.false_alarm_budget" in job.overrides:
        if not isinstance(detector, RecommendedDetector):
            raise InputError(
                "Only a model of detector=recommended has a false-alarm budget, got "
                f"{type(detector).__name__}."
            )
        detector.set_budget(job.config["detector"]["false_alarm_budget"])


def _predict_chunks(job: Job, model: SavedModel, scanner: TableScanner, output: Path) -> None:
    detector, labelling = model.detector, model.detector.labelling_
    scorer = PredictionScorer(
        detector, replace(labelling, blank=model.spec.blank_label or labelling.blank)
    )
    drift, row_count, alarm_count = (
        DriftMonitor(detector.schema_, detector.reference_quantiles_),
        0,
        0,
    )
    validate_output(output, scanner)
    # Labels in an earlier output of this task are copies of its input's.
    has_labels = scanner.is_streaming or model.find_label_columns(scanner)
    validate_no_labels(
        output, model.label_column, exempt_column="predicted" if has_labels else None
    )
    with ExitStack() as stack:
        write = None
        for chunk, frame in _iter_chunks(model, scanner):
            feature_matrix = detector.schema_.to_matrix(frame)
            probabilities = detector.predict_proba_matrix(feature_matrix)
            class_indices = probabilities.argmax(axis=1)
            is_alarm = ~np.isin(class_indices, detector.normal_indices_)
            new_columns = _build_prediction_columns(detector, probabilities)
            if job.config["explain"]:
                new_columns |= _build_explanation_columns(detector, frame, class_indices)
            validate_new_columns(list(new_columns), scanner)
            if not write:  # only now, so that invalid input leaves an earlier output intact
                initialize_output_directory(job)
                numeric = list(frame.select_dtypes("number"))
                # Logs hold text that an attacker chose, while a CSV file must come back as it was.
                escape_formulas = not scanner.metadata.is_delimited
                writer = open_table_writer(
                    output, scanner, numeric, scanner.source_names, escape_formulas=escape_formulas
                )
                write = stack.enter_context(writer)
            columns = {name: chunk.batch[name] for name in scanner.output_columns} | new_columns
            if job.config["alarms_only"]:
                columns = {name: values.filter(is_alarm) for name, values in columns.items()}
            try:
                write(columns)
            except BrokenPipeError:
                # Python flushes once more as it exits, and would raise the same error.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                _logger.info("The output was closed.")
                break
            row_count, alarm_count = row_count + len(chunk), alarm_count + is_alarm.sum()
            for name in model.find_label_columns(scanner):
                scorer.update(frame[name], detector.classes_[class_indices])
            drift.add_chunk(feature_matrix, class_indices)
            if scanner.is_streaming and drift.is_flushed:
                _log_warning(drift.pop_warning())
    for note in scanner.get_diagnostics():
        _logger.info(note)
    if scanner.is_streaming and not write and scanner.removed_counts[INVALID_LINES]:
        raise InputError("No line of standard input could be read.")
    destination = "standard output" if str(output) == STDIO_PATH else output
    description = (
        f"the {alarm_count:,} alarms among {row_count:,} rows"
        if job.config["alarms_only"]
        else f"{row_count:,} rows"
    )
    _logger.info(f"Wrote {destination}: {description}.")
    _log_warning(drift.pop_warning())
    scorer.report_metrics(job)


def _iter_chunks(model: SavedModel, scanner: TableScanner) -> Iterator[tuple[Chunk, pd.DataFrame]]:
    def create_reader() -> TableReader:
        return model.detector.schema_.create_reader(scanner, *model.find_label_columns(scanner))

    return (
        scanner.iter_frames(create_reader)
        if isinstance(scanner, StreamScanner)
        else iter(create_reader())
    )


def _build_prediction_columns(detector: Detector, probabilities: np.ndarray) -> dict[str, pa.Array]:
    rounded = map(pa.array, probabilities.round(_PROBABILITY_DECIMALS).T)
    predicted = pa.array(detector.classes_[probabilities.argmax(axis=1)])
    return {"predicted": predicted} | dict(
        zip(make_probability_column_names(detector.classes_), rounded, strict=True)
    )


def _build_explanation_columns(
    detector: Detector, frame: pd.DataFrame, class_indices: np.ndarray
) -> dict[str, pa.Array]:
    table = detector.explain(frame, detector.classes_[class_indices])
    return {
        name: pa.array(
            values.map(_format_value, na_action="ignore").to_numpy(object),
            pa.string(),
            from_pandas=True,
        )
        for name, values in table.items()
    }


def _format_value(value: object) -> str:
    """Format `value`. A chunk with a missing value holds its integers as floats."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _log_warning(message: str | None) -> None:
    if message:
        _logger.warning(message)
