"""Migrations of records to the next format version. No other module handles older formats."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nidaug.storage.serialization import (
    Arrays,
    deserialize,
    get_class,
    get_fields,
    get_inherited_kinds,
    serialize,
)

Record = dict[str, Any]

# What a format 1 or 2 record may lack, by kind. An entry also applies to the kind's subclasses.
# The values are the defaults of format 2, as literals: they must not follow later changes in conf/.
_OPTIONS_REQUIRED_BY_FORMAT_3: dict[str, dict[str, Any]] = {
    "NeuralDetector": {"rare": None, "module": None, "datamodule": None},
    "composed_generator": {"module": None, "datamodule": None},
    "lightgbm": {"params": None},
    "m2m_vaegan": {"finetune_by_type": False},
    "recommended": {
        "unseen_attacks": False,
        "unseen_attacks_budget": 0.02,
        "normal_weight": 3,
        "n_members": 3,
        "n_trees": 60,
        "num_leaves": [8, 16, 24],
        "colsample_bytree": [0.3, 0.3, 0.5],
        "reg_lambda": [5, 1, 1],
        "learning_rate": [0.2, 0.2, 0.15],
        "min_gain_to_split": 0.1,
        "min_features_per_tree": 3,
        "params": None,
        "synthetic_decay_rows": 10,
        "min_ample_rows": 20,
        "scarce_synthetic_fraction": [0.4, 0.3, 0],
        "scarce_ensemble_weight": [0.4, 0.4, 0.2],
        "scarce_odds_threshold": 2,
        "ample_synthetic_fraction": [0.4, 0, 0],
        "ample_ensemble_weight": [0.2, 0.4, 0.4],
        "ample_odds_threshold": 1,
    },
}
_FIELDS_REQUIRED_BY_FORMAT_3: dict[str, dict[str, Any]] = {
    "alarm_rule": dict.fromkeys(["most_rivals", "judges", "novelty", "normal_suspicion"]),
    "augmenter": {"frame_backend": None},
    "detector": dict.fromkeys(["screen", "usual", "n_labels", "normal_values"]),
    "labelling": {"suggested": None},
    "novelty": dict.fromkeys(["priors", "verdicts"]),
    "relations": {"one_hot": []},
    "trees": {"stop_early": False},
}
# The networks of formats 1 and 2, by a detector's architecture or a generator's kind.
_VAE_OPTIONS = {"latent_dim": 32, "channels": [16, 32, 32, 32], "hidden_dim": 256}
_FORMAT_2_NETWORKS: dict[str, tuple[str, dict[str, Any]]] = {
    "cnn": (
        "classifiers.networks.CNN",
        {"channels": [64, 128], "hidden_dims": [128, 128, 64, 64], "dropout": 0.1},
    ),
    "mlp": ("classifiers.networks.MLP", {"input_noise": 0.05}),
    "csmc_cvae": ("cscvae.networks.ClassifyingVAE", _VAE_OPTIONS),
    "da_cvae": ("cscvae.networks.ConditionalVAE", _VAE_OPTIONS),
    "ctabgan": ("ctabgan.networks.SquareGenerator", {"noise_dim": 100, "channels": 32}),
    "m2m_vaegan": (
        "m2m_vaegan.networks.Decoder",
        {"latent_dim": 128, "channels": [64, 64, 32], "dense_dims": [256, 256], "label_dim": 16},
    ),
}
# Format 1 identified an object by its class name, and stored all of its public attributes.
_FORMAT_1_KINDS = {
    "ADASYN": "adasyn",
    "AlarmRule": "alarm_rule",
    "CNNDetector": "cnn",
    "CSMCCVAE": "csmc_cvae",
    "CTABGAN": "ctabgan",
    "CTGAN": "ctgan",
    "Column": "column",
    "CrossClassSampler": "cross_class",
    "DACVAE": "da_cvae",
    "Labelling": "labelling",
    "Lenders": "lenders",
    "LightGBMDetector": "lightgbm",
    "M2MVAEGAN": "m2m_vaegan",
    "MLPDetector": "mlp_detector",  # nested in RecommendedDetector, which keeps only its network
    "Mixture": "mixture",
    "ModeCodec": "mode_codec",
    "NoAugmentation": "no_augmentation",
    "OneHotCodec": "one_hot_codec",
    "RandomOversampling": "random_oversampling",
    "RecommendedDetector": "recommended",
    "Relations": "relations",
    "RowEncoder": "encoder",
    "SMOTE": "smote",
    "SMOTEENN": "smote_enn",
    "ScaledCodec": "scaled_codec",
    "Scaling": "scaling",
    "Schema": "schema",
    "Trees": "trees",
}


def _map_objects(migrate: Callable[[Record, Arrays], Record], record: Any, arrays: Arrays) -> Any:
    """Apply `migrate` to the record of every object in `record`, innermost first."""
    match record:
        case list():
            return [_map_objects(migrate, item, arrays) for item in record]
        case {"pairs": pairs}:
            return {"pairs": _map_objects(migrate, pairs, arrays)}
        case {"kind": _}:
            sections = {
                name: {key: _map_objects(migrate, item, arrays) for key, item in section.items()}
                for name, section in record.items()
                if isinstance(section, dict)
            }
            return migrate(record | sections, arrays)
    return record


def _migrate_format_1(record: Record, arrays: Arrays) -> Record:
    """Split an object's attributes into options, declared fields and other attributes."""
    kind: str = _FORMAT_1_KINDS.get(record["kind"]) or record["kind"]
    values, is_builtin = record["fields"], record["kind"] in _FORMAT_1_KINDS
    if kind == "alarm_rule":
        values["normal"] = [values["normal"]]
    if "normal_" in values and "classes_" in values:
        values["normal_classes_"] = [values.pop("normal_")]
    if not {"random_state", "normal"} <= set(values):  # not a sampler or a detector
        return {"kind": kind, "fields" if is_builtin else "attributes": values}
    if "labelling_" in values:
        values["labelling_"]["fields"]["normal"] = values["normal_classes_"]
        _collect_members(kind, values, len(deserialize(values["classes_"], arrays)))
    values.pop("recombiners_", None)  # rebuilt from the real rows on first use
    fitted = {key: value for key, value in values.items() if key.endswith("_")}
    declared = [key for key in fitted if is_builtin or key[:-1] in get_fields(get_class(kind))]
    return {
        "kind": kind,
        "options": {key: value for key, value in values.items() if key not in fitted},
        "fields": {key[:-1]: fitted[key] for key in declared},
        "attributes": {key: value for key, value in fitted.items() if key not in declared},
    }


def _collect_members(kind: str, values: dict[str, Any], class_count: int) -> None:
    """Move a format 1 detector's trees and networks to `members_`.

    The detector type is inferred from its options, so that user subclasses are migrated too.
    """
    values |= {"rule_": None, "members_": [], "shares_": [1.0]} | values
    if "n_trees" in values and "trees_" in values:
        values["members_"] = [values.pop("trees_")]
    elif "min_steps" in values and "weights_" in values:
        fields = {
            "encoder": values.pop("encoder_"),
            "weights": values.pop("weights_"),
            "architecture": kind if kind in ("cnn", "csmc_cvae") else None,
            "sizes": {"pairs": [["n_classes", class_count]]},
        }
        values["members_"] = [{"kind": "network", "fields": fields}]
    elif "false_alarm_budget" in values and "network_" in values:
        trees, (network,) = values.pop("trees_"), values.pop("network_")["fields"]["members"]
        network["fields"]["architecture"] = "mlp"
        network["fields"]["sizes"]["pairs"].append(["hidden", [256, 128]])
        examples = values.pop("normal_examples_")
        trees["fields"]["stop_early"] = examples is None
        values["unseen_attacks"] = examples is not None
        novelty = {"encoder": network["fields"]["encoder"], "examples": examples}
        values["rule_"]["fields"]["novelty"] = examples and {"kind": "novelty", "fields": novelty}
        values |= {"members_": [trees, network], "shares_": [0.7, 0.3]}


def _migrate_format_2(record: Record, arrays: Arrays) -> Record:
    """Add the options and fields that format 2 could omit. Format 3 requires all of them."""
    cls = get_class(record["kind"])
    kinds = get_inherited_kinds(cls)
    options, fields = record.setdefault("options", {}), record.setdefault("fields", {})
    tables = [(options, _OPTIONS_REQUIRED_BY_FORMAT_3)]
    if options and not fields:
        record["fitted"] = False
    else:
        tables.append((fields, _FIELDS_REQUIRED_BY_FORMAT_3))
        _add_network_nodes(kinds, options, fields, arrays)
        if "generator" in kinds and not fields.get("has_model"):
            fields |= dict.fromkeys(get_fields(cls)) | fields
    for section, table in tables:
        for kind in kinds:
            for name, value in table.get(kind, {}).items():
                section.setdefault(name, serialize(value, arrays))
    return record


def _add_network_nodes(kinds: list[str], options: Record, fields: Record, arrays: Arrays) -> None:
    """Describe each network by a config node. Format 2 implied it by a name or a kind."""

    def create_node(name: str, **extra_options: Any) -> Any:
        target, node_options = _FORMAT_2_NETWORKS[name]
        return serialize(
            {"_target_": f"nidaug.models.{target}"} | node_options | extra_options, arrays
        )

    if "network" in kinds:
        name, sizes = fields.pop("architecture"), deserialize(fields.pop("sizes"), arrays)
        fields["class_count"] = sizes["n_classes"]
        extra_options = {"hidden_dims": sizes["hidden"]} if "hidden" in sizes else {}
        fields["node"] = name and create_node(name, **extra_options)
    elif name := next((kind for kind in kinds if kind in _FORMAT_2_NETWORKS), None):
        if "generator" in kinds:
            extra_options = {"backbone": options["backbone"]} if name == "m2m_vaegan" else {}
            fields["network"] = create_node(name, **extra_options)
        else:  # in format 1, the member of a user's subclass had no architecture
            fields["members"][0]["fields"]["node"] = create_node(name)


MIGRATIONS = {
    1: partial(_map_objects, _migrate_format_1),
    2: partial(_map_objects, _migrate_format_2),
}
