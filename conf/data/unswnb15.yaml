# The five classes of the CSCVAE-NID paper.
defaults: [_common, _self_]

name: UNSW-NB15
official:
  folder: unsw-nb15
  rows: 257673
  files:
    UNSW_NB15_training-set.csv:
      url: https://huggingface.co/datasets/Mouwiya/UNSW-NB15-small/resolve/6f5f54594dfc80c84264aec4c7cc3d9b162f1e2f/UNSW_NB15_training-set.csv
      sha256: bec7dd5ec88dc2a0ccc7a07879d338395ed7421750f675fd0339e07dfe0648fa
    UNSW_NB15_testing-set.csv:
      url: https://huggingface.co/datasets/Mouwiya/UNSW-NB15-small/resolve/6f5f54594dfc80c84264aec4c7cc3d9b162f1e2f/UNSW_NB15_testing-set.csv
      sha256: 734fe6642edf758f7c94d7d9149426b49d202fe8e7bf0bef47392489c3c0a559
label: attack_cat
giveaways: [id, label]
classes: {Normal: [], DoS: [], Reconnaissance: [], Shellcode: [], Worms: []}
majority: [DoS, Reconnaissance]
rare: [Shellcode, Worms]
