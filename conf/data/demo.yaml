defaults: [_common, _self_]

name: Simulated flows
simulated_rows: 8000
classes:
  Normal: [browsing, lookup, remote shell]
  DoS: [flood]
  Probe: [scan]
  BruteForce: [password guessing]
  Exfiltration: [exfiltration]
rare: [BruteForce, Exfiltration]
add: 300
