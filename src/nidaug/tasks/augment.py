"""`task=augment`: write the user's table back, followed by synthetic rows."""

from pathlib import Path

import numpy as np
from sklearn.base import clone

from nidaug.augmenters.base import Augmenter, InsufficientSamplesError
from nidaug.datasets.augmented import write_augmented_table
from nidaug.datasets.class_roles import assign_class_roles, plan_new_rows
from nidaug.datasets.column_roles import SYNTHETIC_COLUMN
from nidaug.datasets.flows import Dataset, Flows
from nidaug.datasets.label_column import find_label_column
from nidaug.datasets.loading import read_dataset, resolve_train_test_sources
from nidaug.datasets.preparation import filter_rows, write_simulated_table
from nidaug.datasets.spec import DataSpec
from nidaug.datasets.splits import split_rows, split_validation
from nidaug.datasets.table_loader import open_table
from nidaug.detectors.boosting import build_weighted_lightgbm
from nidaug.encoding.rows import TrainingRows
from nidaug.errors import InputError
from nidaug.evaluation.fidelity import MAX_COMPARED_ROWS, compute_fidelity
from nidaug.io.names import match_columns
from nidaug.io.scanner import validate_renamed_columns
from nidaug.io.sources import STDIO_PATH
from nidaug.io.writer import validate_output
from nidaug.reporting.metric_tables import build_fidelity_table
from nidaug.reporting.run_log import Timer, notes
from nidaug.tasks.instantiate import build_data_spec, build_estimator
from nidaug.tasks.job import Job
from nidaug.tasks.output_directory import initialize_output_directory
from nidaug.tasks.oversampling import convert_flows, oversample_rows
from nidaug.tasks.run_context import RunContext, start_run


def run(job: Job) -> None:
    """Fit the augmenter of `job` on the whole table, and write the augmented table."""
    timer, spec = Timer(), _write_simulated_flows(build_data_spec(job), job)
    output = Path(job.config["output"] or job.directory / "augmented.csv").expanduser()
    if str(output) == STDIO_PATH:
        raise InputError("task=augment writes a file. Only task=predict takes output=-.")
    with timer.measure("data"):
        scanner = open_table(resolve_train_test_sources(spec)[0], spec)
        validate_renamed_columns(scanner)
        validate_output(output, scanner)
        if match_columns([SYNTHETIC_COLUMN], scanner.names):
            raise InputError(
                f"{scanner.display_name} has a column {SYNTHETIC_COLUMN!r}, which marks new rows. "
                "Augment the original table, or rename the column."
            )
        dataset, _ = read_dataset(scanner, spec)
        validate_output(output, scanner)  # now that each file's decimal separator is known
        all_flows = dataset.train
        flows = dataset.train = filter_rows(all_flows, spec, dataset.notes)
    assign_class_roles(dataset, spec)
    new_rows = plan_new_rows(flows.counts, dataset.rare, spec)
    augmenter = build_estimator(job, "augmenter", dataset)
    if augmenter.drops_rows:
        raise InputError(
            "task=augment requires an augmenter that keeps every real row, got "
            f"augmenter={job.choices['augmenter']}."
        )

    with start_run(job, timer, dataset, augmenter) as run:
        with timer.measure("augmenter"):
            synthetic = _generate_rows(run, augmenter, flows, spec, new_rows)
        with timer.measure("write"):
            new_flows, label_column = synthetic.to_flows(), find_label_column(scanner, spec)
            write_augmented_table(output, scanner, label_column, all_flows, flows, new_flows)
            run.save_synthetic(new_flows)
        counts = ", ".join(f"{n:,} {name}" for name, n in new_flows.counts.items()) or "none"
        notes.info(f"Wrote {output}: {len(all_flows):,} real rows, then the new ones ({counts}).")

        fidelity, images = {}, {}
        if job.config["report"]:
            with timer.measure("report"):
                fidelity = _measure_fidelity(
                    run, clone(augmenter), dataset, spec, list(new_flows.counts)
                )
                images = run.create_plots(flows, synthetic)
        metrics = {
            "data": dataset.title,
            "method": job.choices["augmenter"],
            "rows": {"train": flows.counts, "synthetic": new_flows.counts},
            "complexity": {"augmenter": augmenter.complexity_},
            "checksums": dataset.checksums,
            "fidelity": fidelity,
        }
        run.finish(metrics, images, tables={"fidelity_table": build_fidelity_table(fidelity)})


def _generate_rows(
    run: RunContext, augmenter: Augmenter, flows: Flows, spec: DataSpec, new_rows: dict[str, int]
) -> TrainingRows:
    fraction = run.get_validation_fraction(spec, augmenter)
    rows = convert_flows(*split_validation(flows, fraction, run.job.seed))
    return oversample_rows(run, augmenter, rows, new_rows)[1]


def _measure_fidelity(
    run: RunContext, augmenter: Augmenter, dataset: Dataset, spec: DataSpec, classes: list[str]
) -> dict:
    """Fit a second `augmenter` without some rows, since fidelity needs held-out ones."""
    if not classes:
        return {}
    notes.info(f"Measuring fidelity with a second fit, on {1 - spec.test_size:.0%} of the rows.")
    flows, rng, seed = dataset.train, np.random.default_rng(spec.split_seed), run.job.seed
    train, held_out = split_rows(flows, flows.labels, spec.test_size, rng)
    new_rows = dict.fromkeys(classes, MAX_COMPARED_ROWS)
    try:
        synthetic = _generate_rows(run.create_sub_run("audit"), augmenter, train, spec, new_rows)
    except InsufficientSamplesError as error:
        notes.info(f"Fidelity is not measured. {error}")
        return {}
    classifier = build_weighted_lightgbm(seed, dataset.normal)
    return compute_fidelity(train, held_out, synthetic, classifier, seed)


def _write_simulated_flows(spec: DataSpec, job: Job) -> DataSpec:
    """Write a simulated dataset to a file, and return the spec that reads it."""
    if not spec.simulated_rows:
        return spec
    initialize_output_directory(job)
    return write_simulated_table(spec, job.directory)
