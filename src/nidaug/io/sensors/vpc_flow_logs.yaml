name: AWS VPC flow logs
recognised_by: [srcaddr, dstaddr, logstatus]
roles:
  time: [start, end]
  id: [version, logstatus, (account|interface|instance|vpc|subnet|az|sublocation|resource)id, ecs.*]
  address: ['(pkt)?(src|dst)addr']
  source port: [srcport]
  verdict: [action, rejectreason]
flags: [type, flowdirection]
ports: [dstport, protocol, tcpflags, trafficpath]
text: [accountid]
missing: ["-"]
not_flows: {srcaddr: "-", dstaddr: "-"}  # the NODATA and SKIPDATA records
