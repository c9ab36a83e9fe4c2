# Section 2.4's four remedies, each left out in turn.
title: The handling of imbalance
config: dcef
variants:
  all four: {}
  no repeats: {data.balance.oversample: 0}
  no SMOTE: {data.balance.smote: 0}
  no undersampling: {data.balance.undersample: 1}
  no class weights: {model.minority_weight: 1}
reference: all four
