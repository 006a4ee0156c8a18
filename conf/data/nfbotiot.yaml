# Not downloaded automatically: set data.path=FILE, or put it in $NIDAUG_DATA/nf-bot-iot-v2.
defaults: [_common, _self_]

name: NF-BoT-IoT-v2
official:
  folder: nf-bot-iot-v2
  rows: 37763497
  files:
    NF-BoT-IoT-v2.csv:
      home: https://staff.itee.uq.edu.au/marius/NIDS_datasets
label: Attack
find_roles: true
