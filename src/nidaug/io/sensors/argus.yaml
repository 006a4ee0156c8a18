name: Argus
recognised_by: [starttime, proto, srcaddr, dstaddr]
roles:
  time: [starttime, lasttime]
  id: [seq, rank, srcid]
  address: [srcaddr, dstaddr, srcmac, dstmac]
  source port: [sport]
flags: [proto, dir, state, flgs]
ports: [sport, dport]
not_flows: {Proto: man}
