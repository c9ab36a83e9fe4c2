# The strongest recipe that we have measured. Stack it on config.yaml.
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
