# The recipe that did best in our tuning. Stack it on config.yaml.
model:
  learners: regressors
  weighting: equal
  correlation: 0.95
  lasso: false
  balanced: false
  min_icc: 0.75
data:
  soft_labels: true

threshold: youden
calibrate: true
