import numpy as np
import pytest
import torch
from conftest import SHORT_RUNTIME

from nidaug import M2MVAEGAN, LightGBMDetector, Runtime
from nidaug.models.m2m_vaegan.module import VAEGANModule

RARE = {"exfiltration": 100, "password guessing": 100}


def create_sampler(**options):
    return M2MVAEGAN(sampling_strategy=RARE, backbone="mlp", random_state=0, **options)


def copy_weights(module):
    return {name: value.clone() for name, value in module.state_dict().items()}


def find_changed_weights(before, after):
    return {name for name in before if not torch.equal(before[name], after[name])}


@pytest.fixture
def stages(monkeypatch):
    """For each stage: the weights before it, the weights after it, and its data."""
    records, fit = {}, Runtime.fit

    def spy(runtime, module, data, *, stage, **options):
        before = copy_weights(module)
        fit(runtime, module, data, stage=stage, **options)
        records[stage] = before, copy_weights(module), data

    monkeypatch.setattr(Runtime, "fit", spy)
    return records


def test_each_optimizer_updates_only_its_networks(training_data, monkeypatch):
    steps, step_optimizer = [], VAEGANModule.step_optimizer

    def spy(module, phase, loss):
        before = copy_weights(module)
        step_optimizer(module, phase, loss)
        steps.append(
            {name.split(".")[0] for name in find_changed_weights(before, copy_weights(module))}
        )

    monkeypatch.setattr(VAEGANModule, "step_optimizer", spy)
    create_sampler(critic_steps=3).fit(*training_data, runtime=SHORT_RUNTIME)
    assert steps[:8] == 2 * [{"critic"}, {"critic"}, {"critic"}, {"encoder", "decoder"}]


def test_fine_tuning_starts_from_the_pre_trained_weights(training_data, stages):
    create_sampler().fit(*training_data, runtime=SHORT_RUNTIME)
    initial, pretrained, _ = stages["pretrain"]
    assert find_changed_weights(initial, pretrained)
    assert not find_changed_weights(pretrained, stages["finetune"][0])


def test_normal_traffic_is_never_trained_on_and_replay_is_half_of_fine_tuning(
    training_data, stages
):
    fitted = create_sampler(normal="browsing", finetune_rows=None).fit(
        *training_data, runtime=SHORT_RUNTIME
    )
    pretraining, finetuning = stages["pretrain"][2], stages["finetune"][2]
    assert set(fitted.classes_[pretraining.rows.labels]) == {
        "flood",
        "lookup",
        "remote shell",
        "scan",
    }
    epoch = fitted.classes_[torch.cat([y for _, y in finetuning.train_dataloader()])].tolist()
    assert "browsing" not in epoch
    assert (
        sum(name in RARE for name in epoch) == training_data[1].isin(RARE).sum() == len(epoch) / 2
    )


def test_pretraining_classifier_and_vgm_can_be_disabled(training_data, stages):
    fitted = create_sampler(pretrain=False, auxiliary_classifier=False, encoding="minmax")
    fitted.fit(*training_data, runtime=SHORT_RUNTIME)
    assert list(stages) == ["finetune"]
    assert not fitted.encoder_.is_signed
    changed = find_changed_weights(*stages["finetune"][:2])
    assert "critic.score.weight" in changed
    assert "critic.classifier.weight" not in changed


@pytest.mark.thorough
def test_samples_are_conditioned_on_label(training_data):
    classifier = LightGBMDetector(class_weight="balanced", n_trees=30, random_state=0).fit(
        *training_data
    )
    fitted = create_sampler().fit(*training_data, runtime=Runtime(schedule=0.5))
    for name, other_name in (list(RARE), list(RARE)[::-1]):
        predictions = classifier.predict(fitted.sample(name, 200))
        assert (predictions == name).mean() > 0.4
        assert (predictions == other_name).mean() < 0.05


def test_parameter_count_matches_table_16():
    module = VAEGANModule({"width": 123, "classes": list("abcde"), "blocks": [], "is_signed": True})
    weights = [*module.decoder.parameters(), *module.critic.parameters()]
    # The table's 5.2 M is the critic and the generator. The label's embedding adds 0.1 M.
    assert sum(weight.numel() for weight in weights) == pytest.approx(5.2e6, rel=0.02)


def test_a_small_attack_type_can_be_fine_tuned_on_as_often_as_a_large_one(training_data, stages):
    types = training_data[1].mask(
        training_data[1].index.isin(training_data[1].index[training_data[1] == "exfiltration"][:2]),
        "small",
    )
    create_sampler(normal="browsing", finetune_by_type=True).fit(
        *training_data, groups=types, runtime=SHORT_RUNTIME
    )
    data = stages["finetune"][2]
    is_exfiltration = data.classes[data.rows.labels] == "exfiltration"
    indices = data.sample_indices(8000).numpy()
    groups = data.rows.groups[indices[is_exfiltration[indices]]]
    assert np.unique(groups, return_counts=True)[1] == pytest.approx([1000, 1000], rel=0.15)
