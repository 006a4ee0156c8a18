name: Zeek
recognised_by: [ts, uid, idorigh, idresph]
flow_log: conn_state
roles:
  time: [ts]
  id: [uid, tunnelparents, communityid, idctx, peer, nodename]
  address: [idorigh, idresph, origl2addr, respl2addr]
  source port: [idorigp]
flags: [proto, service, connstate, history, localorig, localresp]
ports: [idrespp, ipproto]
optional: [
  service, duration, origbytes, respbytes, localorig, localresp, history, vlan, innervlan,
  (speculative|failed)service,
]
missing: ["-", (empty)]
filler: "#.*"
