name: Tranalyzer
recognised_by: [flowind, flowstat, timefirst]
roles:
  id: [flowind, icmppfindex, tcpiseqn]
  time: [timefirst, timelast, tcpbtm, tcputm, tcptms, tcptmer]
  address: [(src|dst)(mac|ip), srcmacdstmac.*]
  source port: [srcport]
flags: [dir, hdrdesc, (src|dst)ipcc, flowstat]
ports: [dstport, dstportclassn, l4proto, ethtype, tcpflags]
text: [(src|dst)(mac|ip), srcmacdstmac.*, '(eth)?vlanid', 'ip6?opt(cpcl|cnt|hh).*']
name_prefix: "%"
