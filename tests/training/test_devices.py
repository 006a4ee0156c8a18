from dataclasses import replace
from functools import partial

import pandas as pd
import pytest
import torch
from conftest import SHORT_RUNTIME, needs_gpu
from lightning.pytorch.callbacks import LambdaCallback

from nidaug import CSMCCVAE, CTABGAN, DACVAE, M2MVAEGAN, CNNDetector, InputError, load_detector
from nidaug.augmenters.ctgan import CTGAN
from nidaug.training.device import select_device, select_precision

GPU = replace(SHORT_RUNTIME, accelerator="gpu")
RUNTIMES = [
    pytest.param(replace(SHORT_RUNTIME, precision="bf16-mixed"), id="cpu-bf16"),
    pytest.param(GPU, id="gpu", marks=needs_gpu),
    pytest.param(replace(GPU, precision="bf16-mixed"), id="gpu-bf16", marks=needs_gpu),
]


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize(
    "estimator_class", [M2MVAEGAN, DACVAE, CTABGAN, partial(CTGAN, reserve=500)]
)
@pytest.mark.thorough
def test_generator_is_deterministic_on_any_device(
    estimator_class, runtime, training_data, tmp_path
):
    if isinstance(estimator_class, partial):
        pytest.importorskip("ctgan")
        if runtime.precision != "32-true":
            pytest.skip("ctgan has no bf16")
    runtime = replace(runtime, schedule=0.005)
    first, second = (
        estimator_class(random_state=0).fit(*training_data, runtime=runtime) for _ in range(2)
    )
    first.save(tmp_path)
    samples = (
        sampler.sample("exfiltration", 20) for sampler in (type(first).load(tmp_path), second)
    )
    pd.testing.assert_frame_equal(*samples)


def test_fit_enables_deterministic_cudnn(training_data):
    settings = []
    callback = LambdaCallback(
        on_train_start=lambda *_: settings.append(torch.backends.cudnn.deterministic)
    )
    DACVAE().fit(*training_data, runtime=replace(SHORT_RUNTIME, trainer={"callbacks": [callback]}))
    assert settings == [True]


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("estimator_class", [CNNDetector, CSMCCVAE])
@pytest.mark.thorough
def test_detector_accuracy_matches_cpu_fp32(estimator_class, runtime, training_data, tmp_path):
    detector = estimator_class(random_state=0, min_steps=80, epochs=1, batch_size=32)
    detector.fit(*training_data, runtime=replace(runtime, schedule=1)).save(tmp_path)
    expected = detector.fit(*training_data, runtime=replace(SHORT_RUNTIME, schedule=1)).score(
        *training_data
    )
    assert expected > 1.3 * training_data[1].value_counts(normalize=True).max()
    assert load_detector(tmp_path).score(*training_data) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(("has_bf16", "precision"), [(True, "bf16-mixed"), (False, "32-true")])
def test_bf16_is_chosen_only_on_a_cpu_that_has_it(monkeypatch, has_bf16, precision):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bf16)
    assert select_precision("auto", torch.device("cpu")) == precision
    assert select_precision("auto", torch.device("cuda")) == "32-true"


def test_jobs_are_assigned_to_gpus_round_robin(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    assert [select_device("auto", job).index for job in range(3)] == [0, 1, 0]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="no CUDA device"):
        select_device("gpu")


@needs_gpu
def test_networks_sample_and_predict_on_device_of_runtime(training_data):
    sampler = DACVAE(random_state=0).fit(*training_data, runtime=GPU)
    detector = CNNDetector(random_state=0).fit(*training_data, runtime=GPU)
    results = []
    for call in (
        lambda: sampler.sample("exfiltration", 50),
        lambda: detector.predict_proba(training_data[0]),
    ):
        allocation_count = torch.cuda.memory_stats()["allocation.all.allocated"]
        with GPU.use_device():
            results.append(call())
        assert torch.cuda.memory_stats()["allocation.all.allocated"] > allocation_count
    assert len(results[0]) == 50
    assert results[1] == pytest.approx(detector.predict_proba(training_data[0]), abs=1e-4)


def test_gpu_older_than_torch_build_is_not_selected(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "compute_120"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (6, 1))
    assert select_device("auto").type == "cpu"
    assert "compute capability 6.1" in caplog.text
    with pytest.raises(InputError, match=r"requires 7\.5"):
        select_device("gpu")
