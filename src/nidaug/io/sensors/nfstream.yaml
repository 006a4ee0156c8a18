name: NFStream
recognised_by: [expirationid, bidirectionalfirstseenms]
roles:
  id: [id]
  time: [.*seenms]
  address: [(src|dst)(ip|mac|oui)]
  source port: [srcport]
flags: [applicationname, applicationcategoryname]
ports: [dstport, protocol]
text: [(client|server)fingerprint, requestedservername, useragent, contenttype]
