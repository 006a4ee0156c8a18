"""The saved format. Records are literals here, so that no code change can alter them."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file, save_file

from nidaug import (
    DACVAE,
    CrossClassSampler,
    Detector,
    InputError,
    LightGBMDetector,
    SklearnDetector,
    Storable,
    load_detector,
)
from nidaug.storage import stored
from nidaug.storage.serialization import MissingFieldError, compute_checksum

COLUMN = {"name": "x", "dtype": "float64", "categories": None, "nominal": False}
COLUMN |= {"low": 0.0, "high": 10.0, "decimals": 0, "non_finite": {"array": "empty"}}
LABELLING = {"column": "y", "blank": None, "classes": {"pairs": []}, "binary": False}
LABELLING |= {"rare": [], "headerless_columns": None}
ARRAYS = {
    "empty": np.empty(0),
    "knots": np.array([0.0, 10.0]),
    "levels": np.array([0.0, 1.0]),
    "odds": np.array([0.1, 0.2, 3, 10]),
    "one": np.ones((1, 1), np.float32),
    "zero": np.zeros(1, np.float32),
    "weight": np.array([[np.log(9)], [0]], np.float32),
    "bias": np.zeros(2, np.float32),
}
CLASSES = {"objects": ["attack", "normal"]}
OPTIONS = {"class_weight": None, "normal": None, "random_state": 0}
X = pd.DataFrame({"x": [0, 5, 10]})


@dataclass
class Threshold(Storable):
    value: float


@dataclass(kw_only=True, eq=False, repr=False)
class Stump(Detector):
    margin: float = 0.0

    def _probabilities(self, feature_matrix):
        is_normal = feature_matrix[:, 0] < self.threshold_.value + self.margin
        return np.eye(2)[is_normal.astype(int)]


@stored("misdeclared", size="former_name")
@dataclass
class Misdeclared(Storable):
    new_name: int = 1


def make_record(kind, /, **fields):
    return {"kind": kind, "fields": fields}


def make_mapping_record(items):
    return {"pairs": list(map(list, items.items()))}


def write_model(directory, version, record, arrays=ARRAYS):
    manifest = {"format_version": version, "model": record}
    if version > 1:
        manifest["sha256"] = compute_checksum(record, arrays)
    (directory / "model.json").write_text(json.dumps(manifest))
    save_file(arrays, directory / "arrays.safetensors")


def read_model(directory):
    record = json.loads((directory / "model.json").read_text())["model"]
    arrays = load_file(directory / "arrays.safetensors")
    return record, {name: array.copy() for name, array in arrays.items()}


def test_format_2_ensemble_predicts_with_its_alarm_rule(tmp_path):
    knots = {"knots": {"array": "knots"}, "levels": {"array": "levels"}}
    scaling = make_record("scaling", **knots, unit=None)
    codec = make_record("scaled_codec", scaling=scaling, exact={"array": "empty"})
    weights = {"1.weight": "one", "1.bias": "zero", "4.weight": "weight", "4.bias": "bias"}
    network = make_record(
        "network",
        encoder=make_record("encoder", codecs=[codec]),
        architecture="mlp",
        sizes=make_mapping_record({"n_classes": 2, "hidden": [1]}),
        weights=make_mapping_record({name: {"array": key} for name, key in weights.items()}),
    )
    rule = make_record(
        "alarm_rule",
        normal=[1],
        odds_needed=3.0,
        normal_odds={"array": "odds"},
        suspicion_needed=None,
        normal_distances={"array": "empty"},
    )
    record = make_record(
        "recommended",
        schema=make_record("schema", columns=[make_record("column", **COLUMN)]),
        classes=CLASSES,
        normal_classes=["normal"],
        seed=0,
        complexity={"pairs": []},
        labelling=make_record("labelling", **LABELLING, normal=["normal"]),
        members=[network, network],
        shares=[0.25, 0.75],
        rule=rule,
    )
    write_model(tmp_path, 2, record | {"options": OPTIONS | {"false_alarm_budget": "auto"}})
    detector = load_detector(tmp_path)
    # The network's attack odds are 1, 3 and 9, and the rule's threshold is 3.
    np.testing.assert_allclose(detector.predict_proba(X)[:, 0], [0.25, 0.5, 0.75], 1e-6)
    # One of the four calibration rows has odds above 9, and a budget of 0.2 allows none.
    assert list(detector.set_budget(0.2).predict(X)) == ["normal"] * 3


def test_format_1_custom_detector_loads(tmp_path):
    attributes = OPTIONS | {
        "margin": 2.0,
        "schema_": make_record("Schema", columns=[make_record("Column", **COLUMN)]),
        "classes_": CLASSES,
        "normal_": "normal",
        "seed_": 0,
        "complexity_": {"pairs": []},
        "labelling_": make_record("Labelling", **LABELLING),
        "threshold_": make_record("Threshold", value=4.0),
    }
    write_model(tmp_path, 1, make_record("Stump", **attributes))
    load_detector(tmp_path).save(tmp_path)
    assert list(load_detector(tmp_path).predict(X)) == ["normal", "normal", "attack"]

    write_model(tmp_path, 1, make_record("NotImported", **attributes))
    with pytest.raises(InputError, match="unknown kind 'NotImported'"):
        load_detector(tmp_path)


@pytest.fixture
def detector(training_data):
    return LightGBMDetector(n_trees=1).fit(*training_data)


def test_saving_without_declared_attribute_raises(detector, tmp_path):
    with pytest.raises(MissingFieldError, match=r"Misdeclared.*'former_name'"):
        Misdeclared().save(tmp_path)
    del detector.rule_
    with pytest.raises(MissingFieldError, match=r"LightGBMDetector.*'rule_'"):
        detector.save(tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("version", "section", "name"),
    [(3, "fields", "screen"), (3, "options", "n_trees"), (2, "fields", "members")],
)
def test_loading_incomplete_record_raises(detector, tmp_path, version, section, name):
    detector.save(tmp_path)
    record, arrays = read_model(tmp_path)
    del record[section][name]
    write_model(tmp_path, version, record, arrays)
    with pytest.raises(MissingFieldError, match=rf"LightGBMDetector.*{section} \['{name}'\]"):
        load_detector(tmp_path)


def test_unfitted_estimator_is_saved_as_its_options(training_data, tmp_path):
    SklearnDetector(estimator=LightGBMDetector(n_trees=2)).fit(*training_data).save(tmp_path)
    assert repr(load_detector(tmp_path).estimator) == "LightGBMDetector(n_trees=2)"

    LightGBMDetector(n_trees=3).save(tmp_path)
    record, _ = read_model(tmp_path)
    assert record.pop("fitted") is False
    write_model(tmp_path, 2, record)
    assert vars(load_detector(tmp_path)) == vars(LightGBMDetector(n_trees=3))


@pytest.mark.parametrize("sampler_class", [CrossClassSampler, DACVAE])
def test_generator_without_target_classes_round_trips(sampler_class, training_data, tmp_path):
    sampler_class(sampling_strategy={}).fit(*training_data).save(tmp_path)
    assert not len(sampler_class.load(tmp_path).resample()[1])

    record, arrays = read_model(tmp_path)
    record["fields"] = {key: item for key, item in record["fields"].items() if item is not None}
    write_model(tmp_path, 2, record, arrays)
    assert not len(sampler_class.load(tmp_path).resample()[1])


def test_generator_without_trained_model_round_trips(training_data, tmp_path):
    labels = [1] + [0] * (len(training_data[0]) - 1)
    DACVAE(normal=0).fit(training_data[0], labels).save(tmp_path)
    with pytest.raises(InputError, match="0 of the 5"):
        DACVAE.load(tmp_path).sample(1, 5)


def test_loading_validates_class_version_checksum_and_json(detector, tmp_path):
    detector.save(tmp_path)
    with pytest.raises(InputError, match="a LightGBMDetector, expected a CrossClassSampler"):
        CrossClassSampler.load(tmp_path)
    manifest_path = tmp_path / "model.json"
    manifest = json.loads(manifest_path.read_text())
    manifest_path.write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(InputError, match="format version 99"):
        load_detector(tmp_path)
    manifest["model"]["fields"]["classes"]["objects"].reverse()
    manifest_path.write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="checksum"):
        load_detector(tmp_path)
    manifest_path.write_text("{")
    with pytest.raises(InputError, match="corrupt"):
        load_detector(tmp_path)


def test_saving_does_not_overwrite_directory_of_other_files(detector, tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(InputError, match="something other than a model"):
        detector.save(tmp_path)
    assert (tmp_path / "thesis.tex").exists()
