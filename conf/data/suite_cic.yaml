defaults: [cicids2017_m2m, _suite, _self_]

official:
  sample: 1.0
  cap_if_partial: null
