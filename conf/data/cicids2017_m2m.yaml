# The nine classes of the M2M-VAEGAN paper's Table 6.
defaults: [_cicids2017_files, _self_]

official:
  sample: 0.3
  cap_if_partial: 50  # restores the paper's class imbalance on a subset
classes:
  BENIGN: []
  DoS Hulk: []
  PortScan: []
  DDoS: []
  DoS GoldenEye: []
  FTP-Patator: []
  SSH-Patator: []
  DoS slowloris: []
  DoS Slowhttptest: []
majority: [DoS Hulk, PortScan, DDoS]
rare: [DoS GoldenEye, FTP-Patator, SSH-Patator, DoS slowloris, DoS Slowhttptest]
add: 10000
