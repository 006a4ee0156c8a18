"""The manual's Python examples, as they are written."""

import re
import sys
from functools import partial
from types import ModuleType

import lightning
import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, SHORT_RUNTIME

from nidaug import load_detector
from nidaug.datasets.spec import DataSpec
from nidaug.models.nodes import get_estimator_node

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def run_examples(working_directory, flows, monkeypatch):
    """Return a function that executes a page's examples in order and returns their namespace."""
    flows.replace("browsing", "normal").rename(columns={"label": "Label"}).to_csv(
        "flows.csv", index=False
    )

    def execute_page(page):
        monkeypatch.setitem(sys.modules, "example", module := ModuleType("example"))
        for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S):
            exec(code, vars(module))
        return module

    return execute_page


def test_python_page_examples(run_examples):
    page = run_examples("python.md")
    assert (page.y_balanced == "exfiltration").sum() == 1000
    assert (page.predicted == page.y).mean() > 0.9
    assert page.scores.min() > 0.7


def test_labelling_page_examples(run_examples):
    page = run_examples("labelling.md")
    assert len(page.chosen) == 20
    assert len(page.detector.rule_.normal_odds) == (page.first["Label"] == "normal").sum()


def test_models_page_examples(run_examples):
    module = get_estimator_node(run_examples("models.md").sampler, "module")
    assert (module["kl_weight"], module["critic"]["hidden_dim"]) == (0.5, 256)


def test_lightning_page_examples(run_examples, working_directory, monkeypatch):
    """Run them on a synthetic table with NSL-KDD's columns, for two batches per epoch."""
    rng, columns = np.random.default_rng(0), DataSpec.from_name("nslkdd").columns
    (working_directory / "nidaug_data/nsl-kdd").mkdir(parents=True)
    for name, size in (("KDDTrain+.txt", 400), ("KDDTest+.txt", 100)):
        table = pd.DataFrame(0, range(size), columns).assign(
            src_bytes=rng.integers(999, size=size),
            attack=np.resize(["normal", "neptune", "satan", "imap", "perl"], size),
        )
        table.to_csv(working_directory / "nidaug_data/nsl-kdd" / name, index=False, header=False)
    table.to_csv("new.csv", index=False)
    create_trainer = partial(lightning.Trainer, accelerator="cpu", limit_train_batches=2)
    monkeypatch.setattr(lightning, "Trainer", create_trainer)
    page = run_examples("lightning.md")
    assert page.batches[0].shape == (100, 5)
    assert page.rows.shape == (100, 41)


def test_extending_page_examples(run_examples, training_data):
    page = run_examples("extending.md")
    jitter = page.Jitter(spread=0.2, normal="browsing", random_state=0).fit(*training_data)
    jitter.save("jitter")
    loaded = page.Jitter.load("jitter")
    assert loaded.spread == 0.2
    pd.testing.assert_frame_equal(
        loaded.sample("exfiltration", 9), jitter.sample("exfiltration", 9)
    )

    linear = page.Linear(normal="browsing").fit(*training_data, runtime=SHORT_RUNTIME)
    linear.save("linear")
    np.testing.assert_array_equal(
        load_detector("linear").predict_proba(training_data[0]),
        linear.predict_proba(training_data[0]),
    )
