"""`task=train` as users run it."""

import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from conftest import FAST_OVERRIDES, build_command
from hydra import compose, initialize_config_dir
from hydra.utils import instantiate
from omegaconf import OmegaConf
from sklearn.metrics import f1_score

from nidaug import load_detector
from nidaug.datasets.preparation import prepare_dataset
from nidaug.datasets.simulator import simulate_flows
from nidaug.datasets.spec import DataSpec
from nidaug.datasets.splits import split_validation
from nidaug.files import CONFIG_DIRECTORY
from nidaug.models import ClassifierModule, CNNModule
from nidaug.models.nodes import get_estimator_node

OPTIONS = [
    pytest.param(
        f"{path.parent.name}={path.stem}",
        marks=[pytest.mark.thorough] * (path.parent.name not in ("augmenter", "detector")),
    )
    for path in sorted(CONFIG_DIRECTORY.glob("*/*.yaml"))
    if not path.stem.startswith("_")
]
SMALL_DEMO = (
    "experiment=demo",
    "data.simulated_rows=1200",
    "augmenter.backbone=mlp",
    *FAST_OVERRIDES,
)


def read_outputs(run_directory):
    names = [
        "predictions.csv",
        "synthetic.parquet",
        "model/arrays.safetensors",
        *(f"logs/{stage}/metrics.csv" for stage in ("pretrain", "finetune", "detector")),
    ]
    return {
        name: pd.read_csv(run_directory / name).to_json()
        if "logs" in name
        else (run_directory / name).read_bytes()
        for name in names
    }


def read_curves(run_directory, stage):
    return pd.read_csv(run_directory / "logs" / stage / "metrics.csv")


def wait_for_file(process, directory, pattern):
    while not list(directory.glob(pattern)):
        assert process.poll() is None
        time.sleep(0.01)


@pytest.mark.parametrize("option", OPTIONS)
def test_every_config_composes_and_instantiates(option):
    experiment = (
        "cscvae_unswnb15" if option[8:] in ("mc_cvae", "augmentation_only") else "m2m_nslkdd"
    )
    overrides = [option, f"experiment={experiment}"] if option.startswith("variant") else [option]
    with initialize_config_dir(str(CONFIG_DIRECTORY), version_base="1.3"):
        config = compose("config", overrides)
    DataSpec.from_config(OmegaConf.to_container(config.data))
    for group in ("augmenter", "detector"):
        estimator = instantiate(config[group], _convert_="all")
        # The command line and the Python API have the same defaults.
        if option.startswith(group) and not option.endswith(("_paper", "_by_type")):
            options = estimator.get_params(deep=False)
            default = type(estimator)(
                **{k: options[k] for k in options.keys() & {"sampler", "estimator"}}
            )
            for name, value in default.get_params(deep=False).items():
                if name in ("module", "datamodule"):
                    assert get_estimator_node(default, name) == options[name]
                else:
                    assert (
                        list(value) if isinstance(value, tuple) and value else value
                    ) == options[name]


def test_paper_schedule_matches_table_7():
    with initialize_config_dir(str(CONFIG_DIRECTORY), version_base="1.3"):
        config = compose("config", ["experiment=m2m_nslkdd_paper"])
    m2m, cnn = config.augmenter, config.detector
    assert (m2m.pretrain_batch_size, m2m.pretrain_epochs, m2m.pretrain_rows) == (300, 500, 10_000)
    assert (m2m.finetune_batch_size, m2m.finetune_epochs, m2m.learning_rate) == (250, 100, 1e-5)
    assert (cnn.batch_size, cnn.epochs, cnn.learning_rate, cnn.scaling) == (128, 30, 1e-3, "minmax")


def test_run_directory_contains_consistent_outputs(run_cli, working_directory):
    assert "Simulated flows" in run_cli(*SMALL_DEMO, "report=true", "hydra.run.dir=run")
    run_directory = working_directory / "run"
    metrics = json.loads((run_directory / "metrics.json").read_text())
    predictions = pd.read_csv(run_directory / "predictions.csv")[["label", "predicted"]]
    assert metrics["macro_f1"] == pytest.approx(f1_score(*predictions.T.values, average="macro"))
    complexity = metrics["complexity"]["augmenter"]
    assert complexity["flops"] > complexity["parameters"]
    synthetic = pd.read_parquet(run_directory / "synthetic.parquet")
    assert synthetic["label"].value_counts().to_dict() == {"BruteForce": 300, "Exfiltration": 300}
    assert (run_directory / "report.html").read_text().count("data:image/png") == 6
    assert not (run_directory / "checkpoints").exists()
    for stage in ("pretrain", "finetune", "detector"):
        assert read_curves(run_directory, stage)[["train/loss", "val/loss"]].notna().any().all()


def test_trainer_arguments_apply_to_every_stage(run_cli, working_directory):
    limits = "+trainer.max_epochs=2", "+trainer.limit_train_batches=3"
    clipping = "+trainer.gradient_clip_val=0.5", "trainer.precision=bf16-mixed"
    run_cli(*SMALL_DEMO, *limits, *clipping, "callbacks=learning_rate", "hydra.run.dir=run")
    for stage in ("pretrain", "finetune", "detector"):
        curves = read_curves(working_directory / "run", stage)
        assert (curves["epoch"].max(), curves["step"].max()) == (1, 5)
        assert curves.filter(like="lr-Adam").notna().any().any()


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("+trainer.max_epoch=1", "Did you mean 'max_epochs'"),
        ("+trainer.max_epochs=-7", "max_epochs"),
        ("+trainer.devices=2", "launcher=gpu"),
        ("+trainer.accumulate_grad_batches=2", "manual optimization"),
        ("+callbacks.custom._target_=no.Such", "no.Such"),
        ("+logger.project=x", "takes no options"),
        ("data.val_size=2", "val_size"),
        ("augmenter.learning_rate=1e30", "diverged"),
    ],
)
def test_invalid_training_option_exits_with_message(run_cli_expecting_error, argument, message):
    assert message in run_cli_expecting_error(*SMALL_DEMO, argument)


def test_early_stopping_restores_best_weights(run_cli, working_directory):
    stopping_overrides = "callbacks=early_stopping", "callbacks.early_stopping.patience=1"
    training_overrides = "trainer.schedule=1", "augmenter=none", "detector.learning_rate=0.02"
    run_cli(
        "data=demo",
        "data.simulated_rows=600",
        "detector=cnn",
        *FAST_OVERRIDES,
        *stopping_overrides,
        *training_overrides,
        "hydra.run.dir=run",
    )
    losses = read_curves(working_directory / "run", "detector")["val/loss"].dropna()
    assert losses.argmin() == len(losses) - 2 < 50
    best_module = CNNModule.load_from_checkpoint(
        working_directory / "run/logs/detector/checkpoints/best.ckpt"
    )
    saved_weights = load_detector("run").members_[0].weights
    assert all(
        (saved_weights[name] == value.numpy()).all()
        for name, value in best_module.net.state_dict().items()
    )


@pytest.mark.thorough
def test_validation_rows_are_excluded_from_augmenter_and_returned_to_tree_detector(
    run_cli, working_directory
):
    overrides = ("data=demo", "data.simulated_rows=1200", "new_rows=5", *FAST_OVERRIDES)
    run_cli(
        *overrides,
        "augmenter=random",
        "detector=cnn",
        "data.val_size=0.5",
        "new_rows=200",
        "hydra.run.dir=cnn",
    )
    _, validation = split_validation(
        prepare_dataset(DataSpec.from_name("demo", simulated_rows=1200)).train, 0.5, 0
    )
    assert pd.read_parquet("cnn/synthetic.parquet").merge(validation.features).empty
    assert json.loads(Path("cnn/metrics.json").read_text())["validation_rows"] == validation.counts
    run_cli(*overrides, "augmenter=da_cvae", "detector=lightgbm", "hydra.run.dir=trees")
    assert "val/loss" in read_curves(working_directory / "trees", "da_cvae")
    assert json.loads(Path("trees/metrics.json").read_text())["validation_rows"] == {}


@pytest.mark.thorough
def test_tensorboard_logs_stage_curves_and_test_metrics(run_cli, working_directory):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    run_cli(*SMALL_DEMO, "logger=tensorboard", "hydra.run.dir=run")
    tags = events.EventAccumulator("run/tensorboard").Reload().Tags()["scalars"]
    assert {"finetune/train/critic", "detector/val/macro_f1", "test/macro_f1"} <= set(tags)


@pytest.mark.thorough
def test_sigterm_exits_with_143_and_writes_no_metrics(working_directory):
    process = subprocess.Popen(
        build_command(*SMALL_DEMO, "trainer.schedule=9", "hydra.run.dir=run"),
        stdout=subprocess.DEVNULL,
    )
    wait_for_file(process, working_directory, "run/checkpoints/*/pretrain.ckpt")
    process.terminate()
    assert process.wait() == 143
    assert not (working_directory / "run/metrics.json").exists()


def test_fitted_model_is_independent_of_test_rows(run_cli, working_directory, flows):
    flows[:800].to_csv("train.csv", index=False)
    flows[800:].to_csv("a.csv", index=False)
    flows[800:].assign(packets=10**9, service="new", label="scan").to_csv("b.csv", index=False)
    overrides = (
        "data.path=train.csv",
        "data.label=label",
        "data.normal=browsing",
        "augmenter=m2m_vaegan",
        "cache=null",
        *FAST_OVERRIDES,
    )
    for name in "ab":
        run_cli(*overrides, f"data.test_path={name}.csv", f"hydra.run.dir={name}")
    for file in ("model/model.json", "model/arrays.safetensors", "synthetic.parquet"):
        assert (working_directory / "a" / file).read_bytes() == (
            working_directory / "b" / file
        ).read_bytes()


def test_cached_generator_gives_same_outputs_as_refitted_one(run_cli, working_directory):
    run_cli = partial(run_cli, "cache=fitted")
    assert "Reused" not in run_cli(*SMALL_DEMO, "new_rows=20")
    assert "Reused" in run_cli(*SMALL_DEMO, "new_rows=50", "hydra.run.dir=reused")
    assert "Reused" not in run_cli(
        *SMALL_DEMO, "new_rows=50", "hydra.run.dir=refitted", "cache=null"
    )
    assert read_outputs(working_directory / "reused") == read_outputs(
        working_directory / "refitted"
    )


@pytest.mark.thorough
def test_changed_seed_data_or_options_miss_generator_cache(run_cli):
    run_cli = partial(run_cli, "cache=fitted")
    run_cli(*SMALL_DEMO, "detector=lightgbm")
    for override in ("seed=1", "data.cap=9", "augmenter.critic_steps=2", "+trainer.max_epochs=2"):
        assert "Reused" not in run_cli(*SMALL_DEMO, override, "detector=lightgbm")


@pytest.mark.thorough
def test_killed_run_resumes_with_identical_outputs(run_cli, working_directory, monkeypatch):
    options = (*SMALL_DEMO, "trainer.schedule=0.3", "trainer.threads=1", "cache=null")
    for stage in ("finetune", "detector"):
        process = subprocess.Popen(
            build_command(*options, "hydra.run.dir=killed"), stdout=subprocess.DEVNULL
        )
        wait_for_file(process, working_directory, f"killed/checkpoints/*/{stage}.ckpt")
        process.kill()
        process.wait()
    assert not (working_directory / "killed/metrics.json").exists()
    steps, training_step = [], ClassifierModule.training_step
    monkeypatch.setattr(
        ClassifierModule, "training_step", lambda *a: steps.append(a[2]) or training_step(*a)
    )
    assert "Resuming" in run_cli(*options, "hydra.run.dir=killed")
    resumed_steps = len(steps)
    run_cli(*options, "hydra.run.dir=uninterrupted")
    assert 0 < resumed_steps < len(steps) - resumed_steps
    assert read_outputs(working_directory / "killed") == read_outputs(
        working_directory / "uninterrupted"
    )
    assert not (working_directory / "killed/checkpoints").exists()


def test_binary_mode_binarizes_labels_after_augmentation(run_cli, working_directory):
    run_cli(*SMALL_DEMO, "data.binary=true", "hydra.run.dir=run")
    assert set(pd.read_csv("run/predictions.csv")["label"]) == {"Normal", "Attack"}
    assert set(pd.read_parquet("run/synthetic.parquet")["label"]) == {"BruteForce", "Exfiltration"}


@pytest.mark.parametrize("argument", ["--help", "sede=1", "experiment=dmeo"])
def test_help_and_invalid_options_exit_without_importing_torch(argument, working_directory):
    command = [sys.executable, "-X", "importtime", *build_command(argument)[1:]]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (process.returncode == 0) == (argument == "--help")
    assert " hydra" in process.stderr
    assert " torch" not in process.stderr
    assert "Traceback" not in process.stderr


@pytest.mark.thorough
def test_default_tasks_do_not_import_torch(working_directory):
    data_options = "data=demo data.simulated_rows=600 trainer.schedule=0.02"
    predict_options = "model=run input=augmented/simulated.csv"
    commands = [
        f"{data_options} hydra.run.dir=run",
        f"{data_options} task=augment hydra.run.dir=augmented report=false logger=csv",
        f"task=predict {predict_options}",
        "task=suggest model=run input=new.csv",
    ]
    simulate_flows(300, seed=1).drop(columns="label").to_csv("new.csv", index=False)
    code = f"import sys\nfrom nidaug import cli\nfor line in {commands}:\n"
    code += "    sys.argv[1:] = line.split(); cli.main()\nassert 'torch' not in sys.modules"
    Path("all.py").write_text(code)
    subprocess.run([sys.executable, "all.py"], check=True)
