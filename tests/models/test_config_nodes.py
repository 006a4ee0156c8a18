"""The `module` and `datamodule` nodes: each changes the model, and none runs a file's code."""

import json
import shutil
import sys
from dataclasses import replace
from functools import cache, reduce

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import FAST_OVERRIDES, ROOT, SHORT_RUNTIME, run_process
from lightning import Trainer

from nidaug import CSMCCVAE, CTABGAN, DACVAE, M2MVAEGAN, CNNDetector, InputError, load_detector
from nidaug.datasets.simulator import simulate_flows
from nidaug.defaults import get_default
from nidaug.models import CNNModule, VAEGANModule
from nidaug.user_code import register_user_code

RUNTIME = replace(SHORT_RUNTIME, schedule=1, trainer={"max_epochs": 1, "limit_train_batches": 3})
ESTIMATORS = {
    "m2m_vaegan": lambda **nodes: M2MVAEGAN(pretrain=False, finetune_batch_size=4, **nodes),
    "m2m_mlp": lambda **nodes: M2MVAEGAN(pretrain=False, backbone="mlp", **nodes),
    "da_cvae": lambda **nodes: DACVAE(batch_size=8, **nodes),
    "ctabgan": lambda **nodes: CTABGAN(batch_size=4, **nodes),
    "cnn": lambda **nodes: CNNDetector(batch_size=8, **nodes),
    "csmc_cvae": lambda **nodes: CSMCCVAE(batch_size=8, **nodes),
}
SGD = {"_target_": "torch.optim.SGD"}
DECAY = {"_target_": "torch.optim.lr_scheduler.ExponentialLR", "gamma": 0.5}


def iterate_leaves(node, prefix):
    for key, value in node.items():
        if isinstance(value, dict):
            yield from iterate_leaves(value, f"{prefix}.{key}")
        elif not isinstance(value, str | None):  # a target, or a flat option that feeds the node
            yield f"{prefix}.{key}", value


def change_value(value):
    if isinstance(value, tuple):
        return list(map(change_value, value))
    return not value if isinstance(value, bool) else type(value)(value / 2)


def iterate_overrides():
    """Every literal value in the config files, then the targets and the null defaults."""
    for name in ESTIMATORS.keys() - {"m2m_mlp"}:
        node = get_default(ESTIMATORS[name]().config_name, "module")
        for key, value in iterate_leaves(node, "module"):
            uses_mlp = name == "m2m_vaegan" and "channels" not in key
            yield "m2m_mlp" if uses_mlp else name, key, change_value(value)
    for name in ("da_cvae", "ctabgan", "cnn", "csmc_cvae"):
        yield name, "module.optimizer", SGD
        yield name, "module.scheduler", DECAY
    for network in ("encoder", "decoder", "critic"):
        yield "m2m_mlp", f"module.optimizers.{network}", SGD
        yield "m2m_mlp", f"module.optimizers.{network}.lr", 0.01
    yield "m2m_mlp", "module.scheduler", DECAY
    yield "cnn", "module.scheduler", None
    yield from ((name, "datamodule.max_modes", 1) for name in ("m2m_mlp", "ctabgan"))
    yield from ((name, "datamodule.max_quantiles", 4) for name in ("da_cvae", "cnn", "csmc_cvae"))


@cache
def get_training_data():
    flows = simulate_flows(400)[["duration", "packets", "service", "label"]]
    flows.loc[::2, "duration"] += 1e4  # a second mode, so that max_modes=1 changes the encoding
    return flows.drop(columns="label"), flows["label"]


def fit_weights(name, **nodes):
    estimator = ESTIMATORS[name](random_state=0, **nodes).fit(*get_training_data(), runtime=RUNTIME)
    weights = estimator.members_[0].weights if name in ("cnn", "csmc_cvae") else estimator.weights_
    return np.concatenate([array.ravel() for array in weights.values()])


fit_default_weights = cache(fit_weights)


@pytest.fixture(autouse=True)
def isolate_user_code(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    register_user_code({}, [])


@pytest.mark.parametrize("name", ESTIMATORS)
def test_repeating_default_nodes_changes_nothing(name):
    weights = fit_weights(name, module={"learning_rate": ESTIMATORS[name]().learning_rate})
    np.testing.assert_array_equal(weights, fit_default_weights(name))


@pytest.mark.thorough
@pytest.mark.parametrize(("name", "key", "value"), sorted(iterate_overrides(), key=str), ids=str)
def test_each_node_changes_trained_weights(name, key, value):
    nodes = reduce(lambda inner, part: {part: inner}, reversed(key.split(".")), value)
    assert not np.array_equal(fit_weights(name, **nodes), fit_default_weights(name))


def test_unknown_option_of_a_node_is_refused():
    with pytest.raises(InputError, match=r"Critic.*'hiden_dim'"):
        fit_weights("m2m_mlp", module={"critic": {"hiden_dim": 8}})


class ScaledModule(CNNModule):
    def __init__(self, shape, scale):
        super().__init__(shape)
        self.scale = scale

    def forward(self, rows):
        return self.scale * super().forward(rows)


def test_custom_module_is_saved_whole_and_ignores_no_option(tmp_path):
    X, y = get_training_data()
    node = {"_target_": f"{__name__}.ScaledModule", "scale": 0}
    CNNDetector(module=node).fit(X, y, runtime=RUNTIME).save(tmp_path)
    assert load_detector(tmp_path).predict_proba(X) == pytest.approx(1 / y.nunique())
    with pytest.raises(InputError, match="class_weight"):
        CNNDetector(module=node, class_weight="balanced").fit(X, y, runtime=RUNTIME)


def test_command_line_nodes_reach_saved_model(run_cli, working_directory):
    overrides = (
        "detector.module.net.channels=[4]",
        "detector.module.optimizer._target_=torch.optim.AdamW",
    )
    run_cli(
        *FAST_OVERRIDES,
        "data=demo",
        "augmenter=none",
        "detector=cnn",
        *overrides,
        "hydra.run.dir=run",
    )
    assert load_detector("run").members_[0].weights["1.weight"].shape == (4, 1, 3)


@pytest.mark.thorough
def test_custom_networks_train_save_and_load_from_command_line(run_cli, flows, working_directory):
    shutil.copytree(ROOT / "examples/custom_networks", working_directory / "custom")
    flows.to_csv("flows.csv", index=False)
    data = ("data.path=flows.csv", "data.label=label", "data.normal=browsing", "compare=false")
    models = ("augmenter=residual_critic", "augmenter.backbone=mlp", "detector=residual")
    train = ("--config-dir=custom/conf", *FAST_OVERRIDES, *data, *models, "cache=cache")
    run_cli(*train, "hydra.run.dir=run")
    assert "Reused the fitted generator" in run_cli(*train, "hydra.run.dir=again")
    assert "ResidualCritic" in next(working_directory.glob("cache/*/model/model.json")).read_text()

    predict = ("task=predict", "model=run/model", "input=flows.csv", "output=labelled.csv")
    run_process("--config-dir=custom/conf", *predict)
    expected = load_detector("run").predict(flows.drop(columns="label"))
    assert pd.read_csv("labelled.csv")["predicted"].tolist() == expected.tolist()


@pytest.mark.parametrize(
    "node",
    [
        {"_target_": "payload.Net"},
        {"_target_": "os.system", "command": "touch executed"},
        {"_target_": "torch.load"},
        {"_target_": "torch.hub.load"},
        {"_target_": "nidaug.models.targets.import_module"},
        {"_target_": "torch.fx.GraphModule"},
        {"_target_": "torch.nn.Identity", "nested": {"_target_": "payload.Net"}},
    ],
    ids=str,
)
def test_saved_model_and_checkpoint_cannot_name_code_to_run(
    node, vgm, working_directory, run_cli_expecting_error
):
    (working_directory / "conf").mkdir()
    (working_directory / "payload.py").write_text("open('executed', 'w').close()")
    sys.path.append(str(working_directory))
    X, y = get_training_data()
    X.to_csv("new.csv", index=False)
    detector = CNNDetector().fit(X, y, runtime=RUNTIME)
    detector.members_[0].node = node
    detector.save("model")
    assert "_target_" in run_cli_expecting_error(
        "--config-dir=conf", "task=predict", "model=model", "input=new.csv"
    )

    checkpoint = {"hyper_parameters": {"shape": vgm[0].shape, "net": node}, "state_dict": {}}
    torch.save(checkpoint | {"pytorch-lightning_version": "2.6.0"}, "model.ckpt")
    with pytest.raises(InputError, match="_target_"):
        CNNModule.load_from_checkpoint("model.ckpt", weights_only=True)
    assert not (working_directory / "executed").exists()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_checkpoint_records_complete_nodes(vgm, working_directory):
    module = VAEGANModule(vgm[0].shape, backbone="mlp", critic={"hidden_dim": 8})
    trainer = Trainer(max_steps=2, accelerator="cpu", logger=False, enable_progress_bar=False)
    trainer.fit(module, datamodule=vgm[0])
    trainer.save_checkpoint("model.ckpt")
    hyperparameters = torch.load("model.ckpt")["hyper_parameters"]
    assert json.dumps(hyperparameters["critic"]) == json.dumps(module.nodes["critic"])
    assert VAEGANModule.load_from_checkpoint("model.ckpt").critic.score.in_features == 8
