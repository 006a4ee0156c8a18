"""Files that earlier releases saved, in the directory that NIDAUG_SAMPLES names."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import ROOT
from lightning import Trainer
from scipy.stats import ks_2samp

from nidaug import (
    CTABGAN,
    DACVAE,
    M2MVAEGAN,
    CNNDetector,
    CrossClassSampler,
    ImblearnSampler,
    InputError,
    load_detector,
    read_flows,
)
from nidaug.datamodules import FlowDataModule
from nidaug.models import CSMCCVAEModule

SAMPLES = Path(os.environ.get("NIDAUG_SAMPLES", ROOT.parent / "shared")).resolve()
DETECTORS = {
    1: ["cnn", "csmc-cvae", "lightgbm", "recommended", "recommended-with-types"],
    2: ["cnn", "csmc-cvae", "lightgbm", "recommended", "recommended-unseen", "sklearn"],
}
GENERATORS = {
    "cross-class": CrossClassSampler,
    "ctabgan": CTABGAN,
    "da-cvae": DACVAE,
    "m2m-vaegan": M2MVAEGAN,
    "m2m-vaegan-mlp": M2MVAEGAN,
}
SAMPLERS = {1: GENERATORS, 2: GENERATORS | {"imblearn": ImblearnSampler}}


class CustomCNN(CNNDetector):
    pass


class CustomDACVAE(DACVAE):
    pass


def get_samples(version):
    """Return the directory of one format version's samples, or skip the test without it."""
    if not (directory := SAMPLES / f"format-{version}").is_dir():
        pytest.skip(f"requires the samples in {directory}")
    return directory


def list_cases(names_by_version):
    return [(version, name) for version, names in names_by_version.items() for name in names]


def copy_writable(source, destination):
    shutil.copytree(source, destination, copy_function=shutil.copyfile).chmod(0o755)
    return destination


def copy_with_kind(source, destination, kind):
    manifest_path = copy_writable(source, destination) / "model.json"
    manifest = json.loads(manifest_path.read_text())
    manifest["model"]["kind"] = kind
    manifest_path.write_text(json.dumps(manifest))
    return destination


@pytest.mark.parametrize("version", [1, 2])
def test_every_sample_model_is_listed(version):
    for group, names in {"detectors": DETECTORS, "samplers": SAMPLERS}.items():
        manifests = get_samples(version).glob(f"{group}/*/model.json")
        assert {path.parent.name for path in manifests} == set(names[version])


@pytest.mark.parametrize(("version", "name"), list_cases(DETECTORS))
def test_detector_reproduces_probabilities_before_and_after_resaving(version, name, tmp_path):
    samples = get_samples(version)
    original = load_detector(samples / "detectors" / name)
    original.save(tmp_path)
    expected = pd.read_csv(samples / "detectors" / f"{name}.csv")
    flows = read_flows(samples / "new.csv")
    for detector in (original, load_detector(tmp_path)):
        assert list(detector.classes_) == list(expected)
        assert detector.get_params()["random_state"] == 0
        np.testing.assert_allclose(detector.predict_proba(flows), expected, atol=1e-4)


@pytest.mark.parametrize(("version", "name"), list_cases(SAMPLERS))
def test_sampler_reproduces_distribution_of_valid_rows(version, name, tmp_path):
    samples, sampler_class = get_samples(version), SAMPLERS[version][name]
    sampler = sampler_class.load(samples / "samplers" / name)
    sampler.save(tmp_path)
    rows = sampler.sample("exfiltration", 300)
    pd.testing.assert_frame_equal(sampler_class.load(tmp_path).sample("exfiltration", 300), rows)
    if name in GENERATORS:
        real_rows = read_flows(samples / "train.csv")[rows.columns]
        assert not pd.concat([real_rows, rows]).duplicated()[len(real_rows) :].any()
        assert rows["size_mean"].between(rows["size_min"], rows["size_max"]).all()
    expected = pd.read_csv(samples / "samplers" / f"{name}.csv")
    assert rows.shape == expected.shape
    for column in rows.select_dtypes("number"):
        assert ks_2samp(rows[column], expected[column]).statistic < 0.15


@pytest.mark.parametrize("version", [1, 2])
def test_predict_task_reproduces_output_of_run_directory(version, run_cli):
    samples = get_samples(version)
    run_cli(
        "task=predict", f"model={samples}/run/model", f"input={samples}/new.csv", "output=out.csv"
    )
    expected = pd.read_csv(samples / "run-labelled.csv")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv")[expected.columns], expected, atol=1e-4)


@pytest.mark.parametrize("version", [1, 2])
def test_summarize_task_reproduces_sweep_summary(version, run_cli, working_directory):
    samples = get_samples(version)
    copy_writable(samples / "sweep", working_directory / "sweep")
    run_cli("task=summarize", "input=sweep", "logger=csv")
    expected, actual = (
        pd.read_csv(root / "sweep/summary.csv", index_col=["variant", "metric"])
        for root in (samples, working_directory)
    )
    pd.testing.assert_frame_equal(actual.loc[expected.index, expected.columns], expected)


def test_format_1_subclass_of_detector_loads(tmp_path):
    samples = get_samples(1)
    detector = load_detector(copy_with_kind(samples / "detectors/cnn", tmp_path / "m", "CustomCNN"))
    assert type(detector) is CustomCNN
    actual = detector.predict_proba(read_flows(samples / "new.csv"))
    np.testing.assert_allclose(actual, pd.read_csv(samples / "detectors/cnn.csv"), atol=1e-4)


def test_format_1_subclass_of_sampler_loads(tmp_path):
    source = get_samples(1) / "samplers/da-cvae"
    sampler = CustomDACVAE.load(copy_with_kind(source, tmp_path / "m", "CustomDACVAE"))
    expected = DACVAE.load(source).sample("exfiltration", 5)
    pd.testing.assert_frame_equal(sampler.sample("exfiltration", 5), expected)


def test_format_1_detector_without_calibration_scores_rejects_new_budget():
    with pytest.raises(InputError, match="Train a new one"):
        load_detector(get_samples(1) / "detectors/recommended").set_budget(0.01)


def test_format_2_detector_reproduces_explanations_and_budgeted_predictions():
    samples = get_samples(2)
    detector = load_detector(samples / "detectors/recommended")
    flows = read_flows(samples / "new.csv")
    expected_text = (samples / "recommended-explain.csv").read_text()
    assert detector.explain(flows).to_csv(index=False).splitlines() == expected_text.splitlines()
    expected = pd.read_csv(samples / "recommended-budget.csv")["predicted"]
    assert detector.set_budget(0.002).predict(flows).tolist() == expected.tolist()


def test_format_2_checksum_is_verified(tmp_path):
    source = get_samples(2) / "detectors/cnn"
    with pytest.raises(InputError, match="its checksum is"):
        load_detector(copy_with_kind(source, tmp_path / "m", "CustomCNN"))


def test_format_2_lightning_checkpoint_reproduces_probabilities(working_directory):
    """Prediction also compares the checkpoint's encoder checksum with a recomputed one."""
    samples = get_samples(2)
    checkpoint = samples / "csmc-cvae.ckpt"
    module = CSMCCVAEModule.load_from_checkpoint(checkpoint)
    data = FlowDataModule.load_from_checkpoint(checkpoint, predict_path=str(samples / "new.csv"))
    trainer = Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    actual = torch.cat(trainer.predict(module, datamodule=data))
    expected = pd.read_csv(samples / "csmc-cvae-ckpt.csv")
    assert list(data.classes) == list(expected)
    np.testing.assert_allclose(actual, expected, atol=1e-4)
