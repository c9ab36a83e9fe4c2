# The recipe that did best in our tuning. Stack it on config.yaml.
model:
  learners: regressors
  weighting: equal
  correlation: 0.95
  lasso: false
  balanced: false
data:
  soft_labels: true

threshold: youden
calibrate: true
