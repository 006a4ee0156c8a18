_target_: nidaug.detectors.recommended.RecommendedDetector
class_weight: null  # {CLASS: WEIGHT}, applied on top of the class balancing
normal_weight: 3  # the total weight of normal traffic, relative to one attack class
false_alarm_budget: auto  # or the maximum false positive rate, such as 0.01
# true spends the remaining budget on novelty detection
unseen_attacks: ${oc.select:has_unseen_attacks,false}
unseen_attacks_budget: 0.02  # what false_alarm_budget=auto means with unseen_attacks

# The members differ, so that their errors do. Each of these six options takes one value for all
# members, or a list with one value per member.
n_trees: 60
num_leaves: [8, 16, 24]
colsample_bytree: [0.3, 0.3, 0.5]
reg_lambda: [5, 1, 1]
learning_rate: [0.2, 0.2, 0.15]
min_gain_to_split: 0.1  # stops tree growth once a class has converged

n_members: 3  # also the number of calibration folds
min_features_per_tree: 3  # raises colsample_bytree on narrow tables, so trees can combine features
params: null  # any LightGBM parameter, for all members: +detector.params.KEY=VALUE

# Synthetic rows raise recall and blur class boundaries. The scarce_* options apply if a class with
# synthetic rows has under min_ample_rows real rows, and the ample_* options otherwise.
min_ample_rows: 20
scarce_synthetic_fraction: [0.4, 0.3, 0]  # per member: the synthetic rows' part of a class's weight
scarce_ensemble_weight: [0.4, 0.4, 0.2]  # per member: its exponent in the geometric mean
scarce_odds_threshold: 2  # the odds of an attack class against normal traffic that raise an alarm
ample_synthetic_fraction: [0.4, 0, 0]
ample_ensemble_weight: [0.2, 0.4, 0.4]
ample_odds_threshold: 1
synthetic_decay_rows: 10  # above this many real rows, the fraction falls with their count squared
