name: Edge-IIoTset
recognised_by: [arpopcode, mqttmsgtype, mbtcplen]
roles:
  time: [frametime, icmptransmittimestamp]
  address: [ipsrchost, ipdsthost, arpsrcprotoipv4, arpdstprotoipv4]
  source port: [tcpsrcport]
  free text: [tcppayload, tcpoptions, mqttmsg, httpfiledata, httprequestfulluri, httprequesturiquery]
flags: [httprequestmethod, httpreferer, httprequestversion, mqttprotoname, mqtttopic]
ports: [tcpdstport, udpport]
text: [frametime, ip(src|dst)host, arp(src|dst)protoipv4, tcppayload, tcpoptions, mqttmsg]
has_shifted_rows: true
