# Not downloaded automatically: set data.path=RT_IOT2022.zip, or put it in $NIDAUG_DATA/rt-iot2022.
defaults: [_common, _self_]

name: RT-IoT2022
official:
  folder: rt-iot2022
  rows: 123117
  files:
    RT_IOT2022.zip:
      home: https://archive.ics.uci.edu/dataset/942
label: Attack_type
giveaways: ["Unnamed: 0", "no", id.orig_p]
normal: [Thing_Speak, MQTT_Publish, Wipro_bulb]
drop_duplicates: true  # DOS_SYN_Hping's 94,659 rows are 57 distinct ones
