defaults: [nslkdd, _suite, _self_]

drop_duplicates: false  # keeps the official test set unchanged
