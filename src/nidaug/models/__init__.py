"""LightningModules, a folder per paper, each with its networks and losses."""

from nidaug.exports import lazy_exports

__all__, __getattr__, __dir__ = lazy_exports(
    __name__,
    FlowModule="base",
    GeneratorModule="generative",
    AdversarialModule="generative",
    ClassifierModule="classifiers.modules",
    CNNModule="classifiers.modules",
    MLPModule="classifiers.modules",
    CSMCCVAEModule="cscvae.csmc_cvae",
    DACVAEModule="cscvae.da_cvae",
    CTABGANModule="ctabgan.module",
    VAEGANModule="m2m_vaegan.module",
)
