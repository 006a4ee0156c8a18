"""Fidelity of the cross-class sampler and of SMOTE-NC: `python -m benchmarks.fidelity`.

Each generator is fitted on 60% of KDDTrain+'s R2L rows, and evaluated on the other 40%.
"""

import numpy as np
import pandas as pd

from benchmarks.inputs import load_dataset
from nidaug import CrossClassSampler
from nidaug.augmenters.imbalanced_learn import SMOTE
from nidaug.detectors.boosting import build_weighted_lightgbm
from nidaug.evaluation.fidelity import compute_fidelity
from nidaug.reporting.metric_tables import build_fidelity_table
from nidaug.reporting.summary_files import format_markdown_table


def main() -> None:
    flows, metrics = load_dataset("nslkdd").train, {}
    for seed in range(5):
        indices = np.random.default_rng(seed).permutation(np.flatnonzero(flows.labels == "R2L"))
        test_mask = np.isin(np.arange(len(flows)), indices[: int(0.4 * len(indices))])
        train, held_out = flows.take(~test_mask), flows.take(test_mask)
        options = {"sampling_strategy": {"R2L": len(indices)}, "random_state": seed}
        samplers = {
            "SMOTE-NC": SMOTE(**options),
            "borrow=0": CrossClassSampler(borrow=0, **options),
        }
        classifier = build_weighted_lightgbm(seed)
        for name, sampler in samplers.items():
            _, synthetic = sampler.fit(train.features, train.labels).resample_rows()
            metrics[name, seed] = compute_fidelity(train, held_out, synthetic, classifier, seed)[
                "R2L"
            ]
    table = pd.DataFrame(metrics).T
    print(
        format_markdown_table(build_fidelity_table(table.groupby(level=0).mean().to_dict("index")))
    )
    print(table["auc"].unstack().round(3))


if __name__ == "__main__":
    main()
