name: CICFlowMeter
recognised_by: [flowduration, flowiatmean]
roles:
  free text: [simillarhttp]
  second label: [attemptedcategory]
text: [simillarhttp]
missing: [NeedManualLabel, No Label]  # the label of an unlabelled flow
time_format: "%d/%m/%Y %I:%M:%S %p"
