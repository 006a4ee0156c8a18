"""M2M-VAEGAN (Electronics 14(11):2103, 2025): learn on common attacks, then adapt to rare ones."""
