"""A saved model loads as its own class, even if another module has a class of that name."""

import json
import sys
from types import ModuleType

import pytest

from nidaug import InputError, Storable
from nidaug.storage import serialization


@pytest.fixture
def define_class(monkeypatch):
    """Return a function that defines a class `Cutoff` in a module, as a new process would."""
    registry = dict(serialization._KIND_BY_CLASS)

    def define(module_name, *, restart=False):
        if restart:
            monkeypatch.setattr(serialization, "_KIND_BY_CLASS", dict(registry))
        return type("Cutoff", (Storable,), {"__module__": module_name})

    monkeypatch.setattr(serialization, "_KIND_BY_CLASS", dict(registry))
    return define


def test_each_model_loads_as_its_own_class(define_class, tmp_path):
    classes = {name: define_class(name) for name in ("first", "second", "__main__")}
    for name, cls in classes.items():
        cls().save(tmp_path / name)
        assert type(Storable.load(tmp_path / name)) is cls


def test_class_of_another_module_is_rejected(define_class, tmp_path):
    define_class("first")().save(tmp_path)
    define_class("second", restart=True)
    with pytest.raises(InputError, match="Import its class first:Cutoff"):
        Storable.load(tmp_path)


@pytest.mark.parametrize(
    ("saved_in", "loaded_in"), [("first", "first"), ("__main__", "first"), ("first", "__main__")]
)
@pytest.mark.parametrize("restart", [False, True])
def test_class_may_be_redefined_or_move_to_or_from_script(
    define_class, tmp_path, saved_in, loaded_in, restart
):
    original = define_class(saved_in)
    original().save(tmp_path)
    latest = define_class(loaded_in, restart=restart)
    assert type(Storable.load(tmp_path)) is (
        latest if restart or saved_in == loaded_in else original
    )


def test_moved_class_loads_if_former_module_exports_it(define_class, tmp_path, monkeypatch):
    define_class("first")().save(tmp_path)
    monkeypatch.setitem(sys.modules, "first", module := ModuleType("first"))
    module.Cutoff = define_class("second", restart=True)
    assert type(Storable.load(tmp_path)) is module.Cutoff


def test_released_format_with_ambiguous_class_raises(define_class, tmp_path):
    first = define_class("first")
    first().save(tmp_path)
    record = {"kind": "Cutoff"}
    manifest = {"format_version": 2, "sha256": serialization.compute_checksum(record, {})}
    (tmp_path / "model.json").write_text(json.dumps(manifest | {"model": record}))
    assert type(Storable.load(tmp_path)) is first
    define_class("second")
    with pytest.raises(InputError, match=r"first:Cutoff.*second:Cutoff"):
        Storable.load(tmp_path)
