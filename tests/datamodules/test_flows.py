import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import FAST_OVERRIDES
from lightning import Trainer

from nidaug import InputError
from nidaug.datamodules import FlowDataModule
from nidaug.models import CNNModule

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUIET = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False}


@pytest.fixture
def data(flows, working_directory):
    flows.to_csv("flows.csv", index=False)
    return FlowDataModule(
        working_directory / "flows.csv", "label", encoding="vgm_mixed", normal="browsing"
    )


def decode_batches(data, loader):
    rows, labels = map(torch.cat, zip(*loader, strict=True))
    return data.decode(rows).assign(label=data.classes[labels])


def test_the_three_splits_are_the_files_rows_and_survive_pickling(data, flows):
    data = pickle.loads(pickle.dumps(data))
    data.setup("fit")
    data = pickle.loads(pickle.dumps(data))
    splits = [
        decode_batches(data, get_loader())
        for get_loader in (data.train_dataloader, data.val_dataloader, data.test_dataloader)
    ]
    assert [len(split) / len(flows) for split in splits] == pytest.approx(
        [0.56, 0.14, 0.3], abs=0.01
    )
    assert pd.concat(splits)["label"].value_counts().equals(flows["label"].value_counts())
    assert len(splits[0].merge(flows.drop_duplicates())) == len(splits[0])


def test_the_encoder_is_fitted_on_training_rows_alone(flows, working_directory):
    flows[:800].to_csv("train.csv", index=False)
    flows[800:].to_csv("a.csv", index=False)
    flows[800:].assign(packets=10**9, service="new").to_csv("b.csv", index=False)
    first, other = (
        FlowDataModule("train.csv", "label", test_path=working_directory / name, normal="browsing")
        for name in ("a.csv", "b.csv")
    )
    assert first.preprocessor.checksum == other.preprocessor.checksum
    assert (
        first.preprocessor.checksum
        != FlowDataModule("train.csv", "label", normal="browsing").preprocessor.checksum
    )


def test_a_checkpoint_carries_the_encoder(data, flows, working_directory):
    model, trainer = CNNModule.from_datamodule(data), Trainer(max_epochs=1, **QUIET)
    trainer.fit(model, datamodule=data)
    checkpoint = trainer.checkpoint_callback.best_model_path
    encoded = data.encoder.encode(data.preprocessor.schema.to_matrix(flows[:50]))
    expected = model.eval()(torch.from_numpy(encoded)).softmax(dim=1).detach()

    flows.assign(packets=flows["packets"] * 3).to_csv("other.csv", index=False)
    other = FlowDataModule("other.csv", "label", encoding="vgm_mixed", normal="browsing")
    with pytest.raises(InputError, match="load_from_checkpoint"):
        trainer.test(model, datamodule=other)
    trainer.test(model, datamodule=other, ckpt_path=checkpoint)
    assert other.preprocessor.checksum == data.preprocessor.checksum

    (working_directory / "flows.csv").unlink()
    flows.drop(columns="label").iloc[:50, ::-1].to_csv("new.csv", index=False)
    restored = FlowDataModule.load_from_checkpoint(
        checkpoint, predict_path="new.csv", weights_only=True
    )
    predictions = trainer.predict(CNNModule.load_from_checkpoint(checkpoint), datamodule=restored)
    np.testing.assert_allclose(torch.cat(predictions), expected, atol=1e-6)


def test_mistyped_names_are_refused():
    with pytest.raises(InputError, match="Did you mean 'nslkdd'"):
        FlowDataModule(dataset="nsl-kdd").setup()
    with pytest.raises(InputError, match="Did you mean 'test_size'"):
        FlowDataModule(dataset="demo", test_sise=0.2).setup()


def test_auto_validation_size_is_a_fifth():
    data = FlowDataModule(dataset="demo", simulated_rows=1000, val_size="auto")
    assert len(data.rows) / len(data.splits["val"]) == pytest.approx(4, rel=0.1)


def test_command_line_network_logs_rare_recall(run_cli):
    run_cli(
        *FAST_OVERRIDES,
        "data=demo",
        "data.rare=[DoS]",
        "augmenter=none",
        "detector=cnn",
        "hydra.run.dir=run",
    )
    assert pd.read_csv("run/logs/detector/metrics.csv")["val/rare_recall"].count()
