# The six classes of the CSCVAE-NID paper.
defaults: [_cicids2017_files, _self_]

classes:
  Benign: []
  DoS: [DoS Hulk, DoS GoldenEye, DoS slowloris, DoS Slowhttptest, DDoS]
  PortScan: []
  Brute Force: [FTP-Patator, SSH-Patator]
  Web Attack: [Web Attack - Brute Force, Web Attack - XSS, Web Attack - Sql Injection]
  Bot: []
majority: [DoS, Brute Force]
rare: [PortScan, Web Attack, Bot]
add: 1000
