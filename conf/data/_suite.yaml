# Settings shared by the datasets of sweep=suite.
official:
  any_copy: true  # accepts a partition or a subset in the data directory
drop_non_finite: true
drop_duplicates: true
most_per_class: 8000
test_size: 0.4
add: null
val_size: 0  # train on every labelled row
