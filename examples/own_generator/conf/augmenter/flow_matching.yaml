_target_: flow_matching.FlowMatching
epochs: 20
hidden: 256
steps: 20
