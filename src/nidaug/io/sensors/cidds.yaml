name: CIDDS
recognised_by: [datefirstseen, srcipaddr, dstipaddr]
roles:
  time: [datefirstseen]
  address: [srcipaddr, dstipaddr]
  source port: [srcpt]
  second label: [class, label, attack(type|id|description)]
flags: [flags, proto]
ports: [dstpt]
time_format: "%Y-%m-%d %H:%M:%S.%f"
