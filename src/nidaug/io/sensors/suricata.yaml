name: Suricata EVE
recognised_by: [timestamp, eventtype]
roles:
  time: [timestamp, flowstart, flowend]
  id: [flowid, parentid, communityid, eventtype, host, iniface, pcapfilename, pcapcnt, spi]
  address: [srcip, destip, ether.*]
  source port: [srcport]
  verdict: [flowalerted, flowaction, metadata.*, alert.*]
flags: [proto, appproto.*, tcptcpflags.*, tcpstate, flowstate, flowreason]
ports: [destport, icmptype, icmpcode, responseicmp.*]
optional: [
  destport, tcp.*, icmp.*, responseicmp.*, appproto.*, vlan, spi,
  flow(emergency|bypass.*|txcnt|wrongthread|elephant|exception.*),
]
flows: {event_type: flow}
time_format: "%Y-%m-%dT%H:%M:%S.%f%z"
