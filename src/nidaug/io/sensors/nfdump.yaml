name: nfdump
recognised_by: [ts, te, td, sa, da]
roles:
  time: [ts, te, tr]
  address: [sa, da, nh, nhb, ra, ismc, odmc, idmc, osmc]
  source port: [sp]
  id: [exid]
flags: [flg, 'mpls\d+', eng]
ports: [dp, pr, in, out, sas, das]
filler: 'Summary|flows,bytes,.*|\d+(,[\d.]+){5}|No match(ing|ed) flows'
icmp_ports: [dp]
time_format: "%Y-%m-%d %H:%M:%S"
