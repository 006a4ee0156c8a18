"""Labelling a log's flows with the rules of `data.labels`."""

from collections.abc import Iterator

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nidaug.datasets.label_column import add_label_column
from nidaug.datasets.label_rules import LabelRules, RuleKey, normalize_keys
from nidaug.datasets.spec import DataSpec
from nidaug.datasets.timestamps import to_epoch_seconds
from nidaug.errors import InputError
from nidaug.io.metadata import Chunk
from nidaug.io.scanner import TableScanner
from nidaug.io.sources import Source
from nidaug.io.type_inference import to_trimmed_text

_MAX_LISTED_RULES = 50
_MIN_UNIX_TIME = 1e8  # 1973. A smaller number is a relative time or a spreadsheet's serial date.


def join_labels(scan: TableScanner, spec: DataSpec) -> None:
    """Add the label column of the table `spec.labels` to `scan`."""
    scan.label_source = join = LabelJoin(scan, spec)
    add_label_column(scan, join.rules.label_column, join.label_chunk, "data.labels")


class LabelJoin:
    """Matches the flows of `scan` with the rules of `spec.labels`, and counts each rule's flows.

    Attributes:
        flow_counts: The number of flows that each rule has matched so far.
        time_ranges: The earliest and the latest time of each file so far.
    """

    def __init__(self, scan: TableScanner, spec: DataSpec) -> None:
        self.spec, self.log_name = spec, scan.display_name
        self.rules = rules = LabelRules(scan, spec)
        has_window = np.isfinite(rules.starts) | np.isfinite(rules.ends)
        self.rule_table = pa.table(
            {f"key{index}": key.values for index, key in enumerate(rules.keys)}
            | {"start_time": pa.array(rules.starts, mask=~has_window), "end_time": rules.ends}
            | {"rule_index": np.arange(len(rules.labels))}
        )
        self.query = _build_join_query(self.rule_table)
        self.class_indices, self.classes = pd.factorize(rules.labels, sort=True)
        self.flow_counts = np.zeros(len(rules.labels), dtype=int)
        self.time_ranges: dict[Source, tuple[float, float]] = {}
        self._counted_chunks: set[tuple[Source, int]] = set()  # a scanner makes several passes

    def label_chunk(self, chunk: Chunk) -> pa.Array:
        """Return the label of each flow of `chunk`, or null if no rule matches it."""
        flows = pa.table({"row_index": np.arange(len(chunk))})
        source = chunk.metadata.source
        if self.rules.time_column:
            times = self._parse_times(chunk, self.rules.time_column)
            flows = flows.append_column("flow_time", pa.array(times))
            earliest, latest = self.time_ranges.get(source, (np.inf, -np.inf))
            self.time_ranges[source] = np.fmin(earliest, times.min()), np.fmax(latest, times.max())
        for index, key in enumerate(self.rules.keys):
            flows = pa.concat_tables(self._append_key(flows, f"key{index}", key, chunk))
        with duckdb.connect(config={"temp_directory": ""}) as database:
            database.register("flows", flows)
            database.register("rules", self.rule_table)
            row_indices, rule_indices = database.execute(self.query).fetchnumpy().values()
        matched_classes = self.class_indices[rule_indices]
        class_indices = np.full(len(chunk), -1)
        class_indices[row_indices] = matched_classes
        if (is_conflict := class_indices[row_indices] != matched_classes).any():
            row_index = row_indices[is_conflict].min()
            matches = np.sort(rule_indices[row_indices == row_index])
            first, second = matches[np.unique(self.class_indices[matches], True)[1][:2]]
            raise InputError(
                f"data.labels must give each flow one label, but {chunk.get_location(row_index)} "
                f"is both {self.rules.labels[first]!r} and {self.rules.labels[second]!r}, by "
                f"{self.rules.get_location(first)} and {self.rules.get_location(second)}."
            )
        if (chunk_key := (source, chunk.line_numbers[0])) not in self._counted_chunks:
            self._counted_chunks.add(chunk_key)
            np.add.at(self.flow_counts, rule_indices, 1)
        return pa.array(self.classes, pa.string()).take(
            pa.array(class_indices, mask=class_indices < 0)
        )

    def describe_matches(self) -> Iterator[str]:
        """Yield notes on the join's criteria, and on the flow count of each rule."""
        rules, criteria = self.rules, [key.name for key in self.rules.keys]
        if rules.time_column:
            zone = self.spec.timezone or "UTC"
            criteria.append(f"{rules.time_column} from start to end ({zone} if no zone is given)")
        yield f"Labels from {rules.source.display_name}, joined on {' and '.join(criteria)}." + (
            f" Unused columns: {', '.join(rules.annotations)}." if rules.annotations else ""
        )
        if len(rules.labels) <= _MAX_LISTED_RULES:
            for index, (label, count) in enumerate(
                zip(rules.labels, self.flow_counts, strict=True)
            ):
                yield f"Flows matched by {rules.get_location(index)} ({label}): {count:,}."
            return
        for label, counts in pd.Series(self.flow_counts).groupby(rules.labels):
            note = f"Matches of the {len(counts):,} rules of {label}: {counts.sum():,}."
            if unmatched_count := (counts == 0).sum():
                location = rules.get_location(counts.idxmin())
                note += f" Rules without a match: {unmatched_count:,}, first at {location}."
            yield note

    def _parse_times(self, chunk: Chunk, name: str) -> pd.Series:
        values, sensor = chunk.batch[name], chunk.metadata.sensor
        return to_epoch_seconds(
            pd.Series(
                pd.arrays.ArrowStringArray(to_trimmed_text(values, sensor.missing)), name=name
            ),
            exact=True,
            timezone=self.spec.timezone,
            time_format=self.spec.time_format or sensor.time_format,
            get_location=chunk.get_location,
        )

    def _append_key(
        self, flows: pa.Table, name: str, key: RuleKey, chunk: Chunk
    ) -> Iterator[pa.Table]:
        """Yield `flows` with the column `name`, and a row for each value that `key` may match."""
        row_indices = flows["row_index"].combine_chunks()
        for column in key.log_columns:
            if key.is_time:
                values = pa.array(self._parse_times(chunk, column))
            else:
                values = normalize_keys(chunk.batch[column])
            if not key.networks:
                yield flows.append_column(name, values.take(row_indices))
                continue
            encoded = values.fill_null("").dictionary_encode()
            unique_keys = pa.array(map(key.networks.find_keys, encoded.dictionary.to_pylist()))
            key_lists = unique_keys.take(encoded.indices.take(row_indices))
            repeated = flows.take(pc.list_parent_indices(key_lists))
            yield repeated.append_column(name, key_lists.flatten())


def validate_rule_matches(*scans: TableScanner) -> None:
    """Raise if a class of `data.labels` matched no flow, unless its windows are outside the logs.

    Args:
        scans: The training log and any test log, after a full pass.
    """
    joins = [scan.label_source for scan in scans if isinstance(scan.label_source, LabelJoin)]
    if not joins:
        return
    rules, log_names = joins[0].rules, " and ".join(join.log_name for join in joins)
    has_flows = np.any([join.flow_counts for join in joins], axis=0)
    is_expected = np.full(len(has_flows), not has_flows.any() or not rules.time_column)
    ranges = [time_range for join in joins for time_range in join.time_ranges.values()]
    for earliest, latest in ranges:
        is_expected |= (rules.starts <= latest) & (rules.ends >= earliest)
        is_expected |= (rules.ends < _MIN_UNIX_TIME) & (earliest >= _MIN_UNIX_TIME)
    is_invalid = is_expected & ~pd.Index(rules.labels).isin(rules.labels[has_flows])
    if is_invalid.any():
        index = int(is_invalid.argmax())
        criteria = [
            f"{key.name}={key.values[index]}" for key in rules.keys if key.values[index].is_valid
        ]
        hint = ""
        if rules.time_column:
            criteria.append(_format_range(rules.starts[index], rules.ends[index]))
            span = _format_range(np.min(ranges, axis=0)[0], np.max(ranges, axis=0)[1])
            hint = f" The log spans {span}: check data.timezone."
            if np.isinf(ranges).all():
                hint = f" The time column {rules.time_column!r} is blank: set data.time."
        raise InputError(
            f"No rule of class {rules.labels[index]!r} in data.labels matches a flow of "
            f"{log_names}. Correct or remove {rules.get_location(index)} ({', '.join(criteria)})."
            f"{hint}"
        )


def _format_range(start: float, end: float) -> str:
    bounds = (
        f"{np.datetime64(int(time), 's')}Z" if _MIN_UNIX_TIME <= time < 1e11 else str(time)
        for time in (start, end)
    )
    return " to ".join(bounds)


def _build_join_query(rules: pa.Table) -> str:
    """Build one equi-join per pattern of blank cells, which scales to a million rules."""
    conditions = {name: f"rules.{name} = flows.{name}" for name in rules.column_names[:-3]}
    conditions["start_time"] = "flow_time BETWEEN start_time AND end_time"
    patterns = pd.DataFrame({name: rules[name].is_valid().to_numpy() for name in conditions})
    joins = []
    for _, pattern in patterns.drop_duplicates().iterrows():
        terms = [
            conditions[name] if pattern[name] else f"rules.{name} IS NULL" for name in conditions
        ]
        joins.append(f"SELECT row_index, rule_index FROM flows JOIN rules ON {' AND '.join(terms)}")
    return f"SELECT DISTINCT * FROM ({' UNION ALL '.join(joins)})"
