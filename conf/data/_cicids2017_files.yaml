defaults: [_common, _self_]

name: CIC-IDS2017
official:
  folder: cic-ids2017
  rows: 2830743
  files:
    MachineLearningCSV.zip:
      url: https://huggingface.co/datasets/bencorn/CICIDS2017/resolve/811c007f08d693a8a8b4226c197c138391806ce6/csvs/MachineLearningCSV.zip
      sha256: c3f26274b36c837ccf28ffd2dbf4582941c30b3ee70a635c6e5b2f87c4727928
label: Label
# Only the copies made from GeneratedLabelledFlows have these columns.
giveaways: [Flow ID, Source IP, Source Port, Destination IP, Timestamp]
drop_non_finite: true
