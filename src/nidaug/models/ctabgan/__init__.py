"""The CTAB-GAN baseline (Zhao et al., 2021), written from its method."""
