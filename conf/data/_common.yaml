# The keys that every dataset has, with their defaults. DataSpec declares their types, and
# docs/data.md describes them.
path: null
test_path: null
columns: null
encoding: null
delimiter: null
decimal: null
quote: null
rename: null
timezone: null
time_format: null

label: null
labels: null
label_from: null
blank_label: null
types: null
drop: []
keep: []
categorical: []
numeric: []
drop_non_finite: false
drop_duplicates: false

all_classes: false
binary: false
normal: null
majority: null
rare: null
add: null
fill_to: null
cap: null
most_per_class: null

test_size: 0.3
hold_out: null
time: null
split_seed: auto
validation: null
val_size: auto
