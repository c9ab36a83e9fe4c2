# The recipe that did best in our tuning. Stack it on config.yaml.
model:
  lr: 0.002
  weight_decay: 0.005
  class_weights: [1.0, 1.0]
data:
  image_size: 64
  roi: auto # the box around the mask, if every image has one
  roi_margin: 0.2
  square: stretched
  even_batches: true
  batch_size: 16

cosine: true
views: mirror

trainer:
  max_epochs: 100
