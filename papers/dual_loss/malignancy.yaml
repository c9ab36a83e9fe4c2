# A narrow network from random weights, as the starter malignancy model was trained.
# Stack it on config.yaml.
model:
  backbone: resnet10t
  pretrained: false
  stage_widths: [32, 32, 48, 48]
  width: 48
  pair_weight: 0.1
  lr: 4.0e-3
data:
  image_size: 64
  grow_view: true
  soft_labels: true
  extra_targets:
    [lesion_size, subtlety, calcification, sphericity, margin, lobulation, spiculation, texture]
  val_fraction: 0.1
  augment:
    shift: 0.04 # in `detect`, the centre comes from the outliner
    gain: 0.03
    noise: 0.02

cosine: true
views: turns

trainer:
  max_epochs: 50
