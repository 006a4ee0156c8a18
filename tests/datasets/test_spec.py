"""Type conversion, validation and defaults of the `data` config."""

from dataclasses import MISSING, fields
from pathlib import Path

import numpy as np
import pytest
from conftest import FAST_OVERRIDES
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from nidaug import InputError, load_detector
from nidaug.datasets.spec import DataSpec
from nidaug.files import CONFIG_DIRECTORY


@pytest.mark.parametrize(
    "name", [path.stem for path in sorted(CONFIG_DIRECTORY.glob("data/[!_]*.yaml"))]
)
def test_named_spec_matches_hydra_composition(name):
    with initialize_config_dir(str(CONFIG_DIRECTORY), version_base="1.3"):
        config = OmegaConf.to_container(compose("config", [f"data={name}"]).data)
    assert DataSpec.from_name(name) == DataSpec.from_config(config)


def test_each_default_is_in_either_yaml_or_dataclass():
    without_default = {
        field.name
        for field in fields(DataSpec)
        if field.default is field.default_factory is MISSING
    }
    assert without_default == set(OmegaConf.load(CONFIG_DIRECTORY / "data/_common.yaml"))


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("path", Path("a.csv"), ["a.csv"]),
        ("path", ("a.csv", 2024), ["a.csv", "2024"]),
        ("path", "", []),
        ("label", 7, "7"),
        ("normal", 0, ["0"]),
        ("normal", [np.int64(1), True], ["1", "True"]),
        ("drop", None, []),
        ("rename", {1: 2}, {"1": "2"}),
        ("rename", [], None),
        ("classes", {"Attack": [1, "scan"]}, {"Attack": ["1", "scan"]}),
        ("columns", "names.csv", "names.csv"),
        ("add", (10, 20), [10, 20]),
        ("cap", 1e3, 1000),
        ("test_size", np.float64(0.5), 0.5),
        ("split_seed", "auto", 0),
        ("val_size", 0, 0),
    ],
)
def test_values_are_converted_to_field_types(key, value, expected):
    actual = getattr(DataSpec.from_config({key: value}), key)
    assert (actual, type(actual)) == (expected, type(expected))


@pytest.mark.parametrize("text", ["${x}", "???", "${unclosed", r"\${x}", "${oc.env:HOME}", "%24"])
def test_strings_are_not_interpolated(text):
    config = {
        "label": text,
        "drop": [text],
        "columns": [text],
        "rename": {text: text},
        "classes": {text: [text]},
    }
    spec = DataSpec.from_config(config)
    assert {key: getattr(spec, key) for key in config} == config


def test_command_line_accepts_column_names_with_omegaconf_syntax(run_cli, flows):
    flows.rename(columns={"label": "${x}", "packets": "???"}).to_csv("flows.csv", index=False)
    data = (
        "data.path=flows.csv",
        r"data.label='\${x}'",
        "data.drop=['???']",
        "data.normal=browsing",
    )
    run_cli(*data, *FAST_OVERRIDES, "augmenter=none", "detector=lightgbm", "hydra.run.dir=run")
    detector = load_detector("run")
    assert detector.labelling_.column == "${x}"
    assert "???" not in detector.schema_.names


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("cap", "many", "data.cap='many'.*Integer"),
        ("cap", 2.5, "data.cap=2.5.*Integer"),
        ("cap", 0, "data.cap"),
        ("test_size", "???", r"data.test_size='\?\?\?'.*Float"),
        ("test_size", 1, "data.test_size must be between 0 and 1, got 1"),
        ("split_seed", -1, "data.split_seed must be auto or at least 0, got -1"),
        ("val_size", "half", "data.val_size must be auto or .* got 'half'"),
        ("binary", "maybe", "data.binary='maybe'.*bool"),
        ("label", ["a"], "data.label=.*string"),
        ("drop", [["a"]], "data.drop="),
        ("rename", "a", "data.rename='a'.*Dict"),
        ("official", {"folder": "a"}, "data.official=.*files"),
        ("official", {"foldr": "a"}, "data.official=.*'foldr'"),
        ("test_sise", 0.5, "Did you mean 'test_size'"),
    ],
)
def test_invalid_values_are_rejected(key, value, message):
    with pytest.raises(InputError, match=message):
        DataSpec.from_config({key: value})
