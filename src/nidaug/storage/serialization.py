"""Conversion between objects and JSON records with named arrays."""

import hashlib
import json
import sys
from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any

import numpy as np

from nidaug.errors import InputError
from nidaug.storage.skops_io import SerializationError, deserialize_estimator, serialize_estimator

Arrays = dict[str, np.ndarray]
_KIND_BY_CLASS: dict[type, str] = {}
_FIELDS_BY_CLASS: dict[type, dict[str, str]] = {}


class UnknownKindError(InputError):
    """A record's kind belongs to no imported class."""


class MissingFieldError(InputError):
    """An object or a record lacks a field or a constructor option that its class declares."""


def stored[Class: type](kind: str, *fields: str, **attributes: str) -> Callable[[Class], Class]:
    """Declare how a class is saved. Its kind and field names are part of the format.

    Args:
        kind: The name of the class in a record.
        *fields: Fields, beyond those of the base classes, whose attribute has the same name.
        **attributes: Other fields, as `field="attribute"`.
    """

    def declare_class(cls: Class) -> Class:
        register_class(cls, kind)
        _FIELDS_BY_CLASS[cls] = {name: name for name in fields} | attributes
        return cls

    return declare_class


def register_class(cls: type, kind: str) -> None:
    """Make `kind` the only name under which `cls` is saved and loaded."""
    _KIND_BY_CLASS[cls] = kind


def get_class(kind: str, class_path: str | None = None) -> type:
    """Return the class that is registered as `kind`. Imports nothing.

    Args:
        kind: The name of the class in a record.
        class_path: Where a user's class was defined, as `module:qualified_name`. It also matches
            a class that this module re-exports. A class in `__main__` matches any module.
    """
    # A class that is defined again, as in a notebook, replaces its earlier definition.
    classes = {_get_class_path(cls): cls for cls, name in _KIND_BY_CLASS.items() if name == kind}
    candidates = list(classes)
    if class_path:
        module_name, _, class_name = class_path.partition(":")
        exported = getattr(sys.modules.get(module_name), "__dict__", {}).get(class_name)
        candidates = [
            path for path, cls in classes.items() if path == class_path or cls is exported
        ] or [path for path in classes if any(map(_is_in_main_module, (path, class_path)))]
    if not candidates:
        raise UnknownKindError(
            f"The model contains the unknown kind {kind!r}. Import its class"
            f"{f' {class_path}' if class_path else ''} before loading it."
        )
    if len(candidates) > 1:
        raise InputError(
            f"The model's kind {kind!r} matches the classes {candidates}. "
            "Import only its own class before loading it."
        )
    return classes[candidates[0]]


def _get_class_path(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def _is_in_main_module(class_path: str) -> bool:
    return class_path.startswith(("__main__:", "__mp_main__:"))


def get_inherited_kinds(cls: type) -> list[str]:
    """Return the kinds of `cls` and its base classes, in method resolution order."""
    return [_KIND_BY_CLASS[base] for base in cls.__mro__ if base in _KIND_BY_CLASS]


def get_fields(cls: type) -> dict[str, str]:
    """Return the attribute name of each field that `cls` declares or inherits."""
    declarations = (_FIELDS_BY_CLASS.get(base, {}) for base in reversed(cls.__mro__))
    return {field: attribute for fields in declarations for field, attribute in fields.items()}


def initialize_missing_fields(instance: object) -> None:
    """Set the missing `@stored` attributes of `instance` to None, after a fit that ends early."""
    for attribute in get_fields(type(instance)).values():
        vars(instance).setdefault(attribute, None)


def serialize(value: Any, arrays: Arrays, path: str = "model") -> Any:
    """Return the record of `value`, and add its arrays to `arrays` under their `path` in it."""

    def serialize_values(items: Mapping[Any, Any]) -> dict[Any, Any]:
        return {key: serialize(item, arrays, f"{path}/{key}") for key, item in items.items()}

    match value:
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case list() | tuple():
            return list(serialize_values(dict(enumerate(value))).values())
        case Mapping():
            pairs = serialize_values(value).items()
            return {"pairs": [[serialize(key, arrays), item] for key, item in pairs]}
        case np.ndarray() if value.dtype.kind in "biuf":
            while path in arrays:  # the keys 1 and "1" give the same path
                path += "'"
            arrays[path] = np.asarray(value, order="C")
            return {"array": path}
        case np.ndarray():
            return {"objects": serialize(value.tolist(), arrays, path)}
        case _ if type(value) in _KIND_BY_CLASS:
            record: dict[str, Any] = {"kind": _KIND_BY_CLASS[type(value)]}
            if not (class_path := _get_class_path(type(value))).startswith("nidaug."):
                record["class"] = class_path
            if _is_unfitted(value):
                record["fitted"] = False
            sections = _collect_sections(value).items()
            return record | {name: serialize_values(items) for name, items in sections if items}
        case _ if hasattr(value, "get_params"):
            return {"skops": serialize(serialize_estimator(value), arrays, path)}
    raise SerializationError(
        f"{path} must be a plain value, an array or a Storable, got {type(value).__name__}."
    )


def deserialize(record: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """Rebuild the value of a `record` of the current format version from it and its `arrays`."""
    match record:
        case list():
            return [deserialize(item, arrays) for item in record]
        case {"pairs": pairs}:
            return dict(deserialize(pairs, arrays))
        case {"array": path}:
            return arrays[path]
        case {"objects": items}:
            return np.array(items, dtype=object)
        case {"skops": archive}:
            return deserialize_estimator(deserialize(archive, arrays))
        case {"kind": kind}:
            _validate_record(record, cls := get_class(kind, record.get("class")))
            instance: Any = object.__new__(cls)
            attributes = get_fields(cls)
            values = {attributes[name]: item for name, item in record.get("fields", {}).items()}
            values |= record.get("options", {}) | record.get("attributes", {})
            vars(instance).update({key: deserialize(item, arrays) for key, item in values.items()})
            return instance
    return record


def compute_checksum(record: Any, arrays: Mapping[str, np.ndarray]) -> str:
    """Return the SHA-256 of the parsed content, which JSON formatting does not affect."""
    digest = hashlib.sha256(json.dumps(record, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _is_unfitted(instance: Any) -> bool:
    """Return whether `instance` is an estimator that has none of its fields' attributes."""
    attributes = set(get_fields(type(instance)).values())
    is_estimator = hasattr(instance, "get_params")
    return is_estimator and bool(attributes) and attributes.isdisjoint(vars(instance))


def _collect_sections(instance: Any) -> dict[str, dict[str, Any]]:
    """Return the options, the fields and, if its class has no `@stored`, the public attributes."""
    cls, values = type(instance), vars(instance)
    fields = {} if _is_unfitted(instance) else get_fields(cls)
    if missing := [attribute for attribute in fields.values() if attribute not in values]:
        raise MissingFieldError(
            f"Cannot save {cls.__name__}: it lacks the @stored attributes {missing}."
        )
    options = instance.get_params(deep=False) if hasattr(instance, "get_params") else {}
    undeclared = {
        name: value
        for name, value in values.items()
        if not name.startswith("_") and name not in options and name not in fields.values()
    }
    return {
        "options": options,
        "fields": {field: values[attribute] for field, attribute in fields.items()},
        "attributes": {} if cls in _FIELDS_BY_CLASS else undeclared,
    }


def _validate_record(record: dict[str, Any], cls: type) -> None:
    """Raise if `record` lacks a field or one of nidaug's options.

    An option that a user's subclass has gained since keeps its class default.
    """
    options: list[str] = []
    if hasattr(cls, "get_params"):
        base = next(base for base in cls.__mro__ if base.__module__.startswith("nidaug."))
        options = [name for name in signature(base).parameters if name in signature(cls).parameters]
    expected = {
        "options": options,
        "fields": list(get_fields(cls)) if record.get("fitted", True) else [],
    }
    for section, names in expected.items():
        if missing := [name for name in names if name not in record.get(section, {})]:
            raise MissingFieldError(
                f"Cannot load {cls.__name__}: its record lacks the {section} {missing}."
            )
