"""Role inference excludes only leaks from the public datasets in NIDAUG_DATA."""

import os
from pathlib import Path

import pytest

from nidaug.datasets.loading import load_dataset
from nidaug.datasets.spec import DataSpec

pytestmark = pytest.mark.real_data
DATA_DIRECTORY = Path(os.environ.get("NIDAUG_DATA", ".")).resolve()
NETFLOW_LEAKS = {"IPV4_SRC_ADDR", "L4_SRC_PORT", "IPV4_DST_ADDR", "Label"}


@pytest.mark.parametrize("is_own_file", [False, True])
@pytest.mark.parametrize(
    ("name", "path", "feature_count", "leaks"),
    [
        ("nslkdd", "nsl-kdd/KDDTrain+.txt", 41, {"difficulty"}),
        ("unswnb15", "unsw-nb15", 42, {"id", "label"}),
        ("cicids2017", "cic-ids2017", 78, set()),
        ("rtiot2022", "rt-iot2022", 82, {"Unnamed: 0", "id.orig_p"}),
        ("nfbotiot", "nf-bot-iot-v2", 41, NETFLOW_LEAKS),
    ],
)
def test_only_leaks_are_excluded(name, path, feature_count, leaks, is_own_file):
    spec = DataSpec.from_name(name, path=DATA_DIRECTORY / path)
    if is_own_file:
        options = {key: getattr(spec, key) for key in ("path", "columns", "label", "normal")}
        spec = DataSpec.from_name("table", **options)
    flows = load_dataset(spec).train
    assert set(flows.excluded_columns) == leaks
    assert len(flows.table.columns) == feature_count
