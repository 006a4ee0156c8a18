"""CSCVAE-NID (Entropy 27(11):1086, 2025): one conditional VAE makes rows, and one classifies."""
