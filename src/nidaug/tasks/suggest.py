"""`task=suggest`: the flows of a pool to label next, selected by a saved detector."""

import logging
from pathlib import Path

import numpy as np
import pyarrow as pa

from nidaug.datasets.column_roles import GUESS_COLUMNS
from nidaug.datasets.hashing import hash_rows
from nidaug.errors import InputError
from nidaug.io.names import match_columns
from nidaug.io.sources import STDIO_PATH
from nidaug.io.writer import open_table_writer, validate_output
from nidaug.tasks.job import Job
from nidaug.tasks.output_directory import initialize_output_directory
from nidaug.tasks.saved_model import SavedModel, validate_new_columns, validate_no_labels

_logger = logging.getLogger(__name__)


def run(job: Job) -> None:
    """Write the `n` most informative unlabelled flows of the input, with an empty label column."""
    if STDIO_PATH in (job.config["input"], job.config["output"]):
        raise InputError("task=suggest reads and writes files. Only task=predict takes -.")
    model = SavedModel.from_job(job)
    detector, scanner = model.detector, model.open_input(job)
    output = Path(job.config["output"] or job.directory / "to-label.csv").expanduser()
    validate_output(output, scanner)
    validate_no_labels(output, label := model.label_column)
    validate_new_columns(list(GUESS_COLUMNS), scanner)
    labels = list(match_columns([label], scanner.names).values())
    pool, reader = (
        detector.create_candidate_pool(job.config["n"]),
        detector.schema_.create_reader(scanner, *labels),
    )
    initialize_output_directory(job)

    candidates: dict[int, pa.RecordBatch] = {}
    row_count = unlabelled_count = 0
    for chunk, frame in reader:
        feature_matrix = detector.schema_.to_matrix(frame)
        is_unlabelled = frame[labels].isna().all(axis=1).to_numpy()
        if (trained_hashes := detector.labelling_.suggested) is not None:
            is_unlabelled = is_unlabelled & ~np.isin(hash_rows(feature_matrix), trained_hashes)
        if len(indices := np.flatnonzero(is_unlabelled)):
            probabilities = detector.predict_proba_matrix(feature_matrix[indices])
            pool.add_candidates(feature_matrix[indices], probabilities, row_count + indices)
            for row in pool.ids[pool.ids >= row_count] - row_count:
                ranking = np.argsort(-probabilities[np.searchsorted(indices, row)])
                record = chunk.batch.take([row])
                for name, guess in zip(GUESS_COLUMNS, detector.classes_[ranking], strict=False):
                    record = record.append_column(name, pa.array([str(guess)]))
                candidates[row_count + row] = record
            candidates = {index: candidates[index] for index in pool.ids}
        row_count, unlabelled_count = row_count + len(chunk), unlabelled_count + len(indices)
    if not unlabelled_count:
        raise InputError(
            f"Every flow of {scanner.display_name} has a label already. Give unlabelled ones."
        )

    selected_ids = pool.select_ids()
    numeric = [builder.name for builder in reader.builders if not builder.is_text]
    with open_table_writer(
        output, scanner, numeric, scanner.source_names, escape_formulas=True
    ) as write:
        for record in map(candidates.__getitem__, selected_ids):
            columns = dict(zip(record.schema.names, record.columns, strict=True))
            columns |= dict.fromkeys(labels or [label], pa.nulls(1, pa.string()))
            write(columns)
    for note in scanner.get_diagnostics():
        _logger.info(note)
    _logger.info(
        f"Wrote {output}: {len(selected_ids):,} of the {unlabelled_count:,} flows without a label."
    )
    if len(selected_ids) < job.config["n"]:
        _logger.info("Any other flow is a near-duplicate of one of those.")
    _logger.info(
        f"Fill in the column {(labels or [label])[0]!r}, leaving blank what you cannot tell. "
        f'Then train again, with "data.path=[YOUR_FIRST_FILE,{output}]".'
    )
