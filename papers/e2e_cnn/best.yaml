# The recipe that did best in our tuning. Stack it on config.yaml.
model:
  backbone: resnet18.a1_in1k
  lr: 1.0e-3
  weight_decay: 0.05
data:
  batch_size: 64
  even_batches: true
  balance:
    oversample: 0.5
    hard: 0.5
  augment:
    shift: 0.04
    zoom: 0.15

cosine: true
views: turns

trainer:
  max_epochs: 12
