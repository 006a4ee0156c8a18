# A custom dataset: data.path=FILE data.label=COLUMN
defaults: [_common, _self_]

find_roles: true
