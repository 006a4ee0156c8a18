"""Every module under a Trainer that a user builds."""

import pandas as pd
import pytest
import torch
from lightning import Trainer
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.loggers import CSVLogger

from nidaug import models
from nidaug.datamodules import FlowDataModule
from nidaug.models.classifiers.confusion_metrics import ConfusionCounter
from nidaug.models.m2m_vaegan.stages import stages

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUIET = {"accelerator": "cpu", "enable_progress_bar": False, "enable_model_summary": False}
OPTIONS = {
    "CNNModule": {"class_weight": {"Exfiltration": 3}},
    "MLPModule": {"hidden": [32]},
    "CSMCCVAEModule": {"alpha": 0.3},
    "DACVAEModule": {"scalar_weight": 50},
    "VAEGANModule": {"backbone": "mlp"},
    "CTABGANModule": {"learning_rate": 3e-4},
}


@pytest.fixture
def data(working_directory):
    torch.manual_seed(0)
    return FlowDataModule(dataset="demo", simulated_rows=1000, encoding="vgm_mixed", batch_size=64)


@pytest.mark.parametrize(("name", "options"), OPTIONS.items())
def test_fit_validate_test_predict_and_load(name, options, data, working_directory):
    module_class = getattr(models, name)
    model = module_class.from_datamodule(data, **options)
    trainer = Trainer(
        max_epochs=4,
        callbacks=[EarlyStopping("val/loss")],
        logger=CSVLogger(working_directory),
        **QUIET,
    )
    untrained = trainer.validate(model, datamodule=data, verbose=False)[0]["val/loss"]
    trainer.fit(model, datamodule=data)
    assert trainer.callback_metrics["val/loss"] < untrained
    assert any(key.startswith("train/") for key in trainer.callback_metrics)
    assert pd.read_csv(f"{trainer.logger.log_dir}/metrics.csv")["val/loss"].count() == 5

    loaded = module_class.load_from_checkpoint(
        trainer.checkpoint_callback.best_model_path, weights_only=True
    )
    assert {key: loaded.hparams[key] for key in options} == options
    tested = [trainer.test(module, datamodule=data, verbose=False) for module in (model, loaded)]
    assert tested[0] == tested[1]
    assert len(torch.cat(trainer.predict(loaded, datamodule=data))) == len(data.splits["test"])
    if isinstance(loaded, models.GeneratorModule):
        rows = data.decode(loaded.sample("Exfiltration", 7))
        assert rows.shape == (7, 11)
        assert set(rows["dst_port"]) <= {21, 22, 23, 53, 80, 443}


def test_logged_metrics_match_run_metrics_with_unseen_class(flows, working_directory):
    flows[:800].query("label != 'scan'").to_csv("train.csv", index=False)
    flows[800:].to_csv("test.csv", index=False)
    data = FlowDataModule("train.csv", "label", test_path="test.csv", normal="browsing", val_size=0)
    model, trainer = (
        models.MLPModule.from_datamodule(data),
        Trainer(max_epochs=9, logger=False, **QUIET),
    )
    trainer.fit(model, datamodule=data)
    (logged,) = trainer.test(model, datamodule=data, verbose=False)
    predicted = data.classes[torch.cat(trainer.predict(model, datamodule=data)).argmax(dim=1)]
    expected = (
        ConfusionCounter()
        .update(flows["label"][800:].to_numpy(), predicted)
        .compute_metrics(["browsing"], data.rare)
    )
    del logged["test/loss"]
    assert len(logged) == 8
    assert logged == pytest.approx({key: expected[key.removeprefix("test/")] for key in logged})


def test_m2m_vaegan_stages_train_on_expected_classes(data):
    model, stage_classes = models.VAEGANModule.from_datamodule(data, backbone="mlp"), {}
    for name, stage in stages(data, finetune_rows=256).items():
        trainer = Trainer(
            max_epochs=1, callbacks=[EarlyStopping("val/loss")], logger=False, **QUIET
        )
        trainer.fit(model, datamodule=stage)
        stage_classes[name] = set(data.classes[stage.rows.labels])
    majority = {"DoS", "Probe"}
    assert stage_classes == {
        "pretrain": majority,
        "finetune": majority | {"BruteForce", "Exfiltration"},
    }
