# The recipe that did best in our tuning. Stack it on segment.yaml.
model:
  encoder: convnext_tiny.fb_in22k_ft_in1k
  lr: 3.0e-4
  weight_decay: 0
data:
  image_size: 128
  even_batches: true
  val_fraction: 0.1

cosine: true
views: mirror

trainer:
  max_epochs: 25
