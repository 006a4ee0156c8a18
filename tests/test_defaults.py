import pytest
from conftest import ROOT
from omegaconf import OmegaConf

from nidaug import defaults
from nidaug.defaults import get_default


def test_values_are_converted_and_not_shared(tmp_path, monkeypatch):
    monkeypatch.setattr(defaults, "CONFIG_DIRECTORY", tmp_path)
    (tmp_path / "example.yaml").write_text(
        "rate: 1e-3\nflag: ${oc.select:missing,false}\nnet:\n  sizes: [1, 2]\n  lr: ${rate}\n"
    )
    assert get_default("example", "rate") == 0.001
    assert get_default("example", "flag") is False
    assert get_default("example", "net.sizes") == (1, 2)
    get_default("example", "net").clear()
    assert get_default("example", "net") == {"sizes": (1, 2), "lr": "${rate}"}
    with pytest.raises(KeyError, match=r"example\.yaml has no key 'rate\.x'"):
        get_default("example", "rate.x")


def test_model_configs_parse_as_in_omegaconf():
    for path in [*ROOT.glob("conf/detector/*.yaml"), *ROOT.glob("conf/augmenter/*.yaml")]:
        expected = OmegaConf.to_container(OmegaConf.load(path))
        assert defaults._read_config(f"{path.parent.name}/{path.stem}") == expected
