"""Hypothesis strategies for tables with the value distributions of flow features."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

COLUMN_GENERATORS = {
    "count": lambda rng, size: rng.poisson(3, size),
    "long_tail": lambda rng, size: np.where(
        rng.random(size) < 0.6, 0, rng.lognormal(8, 3, size)
    ).astype(int),
    "rate": lambda rng, size: rng.random(size).round(2),
    "float32": lambda rng, size: rng.normal(size=size).astype(np.float32),
    "large_integer": lambda rng, size: 10**12 + rng.integers(10**6, size=size),
    "placeholder": lambda rng, size: rng.choice([-1, 229, 65535], size),
    "non_finite": lambda rng, size: rng.choice([np.nan, np.inf, 1.5, 40.25, 7.0], size),
    "empty": lambda rng, size: np.full(size, np.nan),
    "constant": lambda rng, size: np.full(size, 7),
    "dst_port": lambda rng, size: rng.choice([22, 80, 49152], size),
    "service": lambda rng, size: rng.choice(["dns", "-", "http"], size),
    "flag": lambda rng, size: rng.random(size) < 0.5,
}


@st.composite
def generate_tables(draw, min_rows=2):
    """Draw a DataFrame with `min_rows` to 120 rows and a random subset of the columns."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    size = draw(st.integers(min_rows, 120))
    names = draw(st.lists(st.sampled_from(list(COLUMN_GENERATORS)), unique=True))
    columns = {name: COLUMN_GENERATORS[name](rng, size) for name in names}
    return pd.DataFrame(columns | {"duration": rng.lognormal(0, 2, size)})
