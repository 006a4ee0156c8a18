defaults: [rtiot2022, _suite, _self_]

classes:
  Normal: [Thing_Speak, MQTT_Publish, Wipro_bulb]
  ARP_poisioning: []
  DDOS_Slowloris: []
  NMAP_UDP_SCAN: []
  NMAP_OS_DETECTION: []
  NMAP_XMAS_TREE_SCAN: []
  NMAP_TCP_scan: []
normal: Normal
rare: [ARP_poisioning, DDOS_Slowloris, NMAP_UDP_SCAN]
