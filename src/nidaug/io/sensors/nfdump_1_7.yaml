# The shorter `nfdump -o csv` of later 1.7 releases.
name: nfdump
recognised_by: [firstseen, duration, proto, srcaddr, dstaddr, packets]
roles:
  time: [firstseen, lastseen, received]
  address: [srcaddr, dstaddr]
  source port: [srcport]
flags: [flags]
ports: [dstport]
filler: 'Summary.*|No matching flows'
icmp_ports: [dstport]
time_format: "%Y-%m-%d %H:%M:%S.%f"
