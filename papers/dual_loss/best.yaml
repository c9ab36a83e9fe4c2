# The recipe that did best in our tuning. Stack it on config.yaml.
model:
  backbone: resnet18.a1_in1k
  pair_weight: 0.1
  lr: 2.0e-3
data:
  image_size: 64
  soft_labels: true
  extra_targets:
    [lesion_size, subtlety, calcification, sphericity, margin, lobulation, spiculation, texture]
  val_fraction: 0.1
  augment:
    gain: 0.03

cosine: true
views: turns

trainer:
  max_epochs: 30
