# The paper's whole protocol. Stack it on config.yaml, for `crossval` or `study`.
folds: 10
model:
  max_subsets: null
