# CT radiomics with a diversity-weighted ensemble (M2). README.md lists the departures.
seed_everything: 0

model:
  class_path: thoraxnet.papers.radiomics_ensemble.module.RadiomicsEnsembleModule
  init_args:
    weighting: diversity
    max_subsets: 5 # the paper trains all: null
    correlation: 0.9

data:
  class_path: thoraxnet.common.loading.features.FeatureData
  init_args:
    task: null # the cohort's `label`
    val_fraction: 0.1
    batch_size: 512

# The subsets are balanced, so the paper calls a nodule at even odds.
threshold: 0.5
calibrate: false

trainer:
  accelerator: cpu
  precision: 32-true
  enable_progress_bar: false
