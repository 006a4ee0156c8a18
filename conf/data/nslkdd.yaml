defaults: [_common, _self_]

name: NSL-KDD
official:
  folder: nsl-kdd
  rows: 148517
  files:
    KDDTrain+.txt:
      url: https://raw.githubusercontent.com/jmnwong/NSL-KDD-Dataset/9d544d0eb9b87d7e2f43ff65733bdb644631d12f/KDDTrain%2B.txt
      sha256: 1b86d2f957b33082081bba410fe129b475efebcc13c9014c3f447c8271aadf95
    KDDTest+.txt:
      url: https://raw.githubusercontent.com/jmnwong/NSL-KDD-Dataset/9d544d0eb9b87d7e2f43ff65733bdb644631d12f/KDDTest%2B.txt
      sha256: fa46b0935342616aa83b7c2578db355b6a7aaabbc492248172c7a1e8b7ab8f84
columns: [
  duration, protocol_type, service, flag, src_bytes, dst_bytes, land, wrong_fragment, urgent, hot,
  num_failed_logins, logged_in, num_compromised, root_shell, su_attempted, num_root,
  num_file_creations, num_shells, num_access_files, num_outbound_cmds, is_host_login,
  is_guest_login, count, srv_count, serror_rate, srv_serror_rate, rerror_rate, srv_rerror_rate,
  same_srv_rate, diff_srv_rate, srv_diff_host_rate, dst_host_count, dst_host_srv_count,
  dst_host_same_srv_rate, dst_host_diff_srv_rate, dst_host_same_src_port_rate,
  dst_host_srv_diff_host_rate, dst_host_serror_rate, dst_host_srv_serror_rate,
  dst_host_rerror_rate, dst_host_srv_rerror_rate, attack, difficulty,
]
label: attack
giveaways: [difficulty]
classes:
  Normal: [normal]
  DoS: [apache2, back, land, mailbomb, neptune, pod, processtable, smurf, teardrop, udpstorm]
  Probe: [ipsweep, mscan, nmap, portsweep, saint, satan]
  R2L: [
    ftp_write, guess_passwd, imap, multihop, named, phf, sendmail, snmpgetattack, snmpguess, spy,
    warezclient, warezmaster, worm, xlock, xsnoop,
  ]
  U2R: [buffer_overflow, httptunnel, loadmodule, perl, ps, rootkit, sqlattack, xterm]
majority: [DoS, Probe]
rare: [U2R, R2L]
add: [1000, 3000]  # from the rarest class upwards: U2R, R2L
