# The recipe that did best in our tuning. Stack it on config.yaml.
model:
  backbones:
    - vit_small_patch16_224.augreg_in21k_ft_in1k
    - vit_small_patch14_reg4_dinov2.lvd142m
  frozen: true
  outline: true
  pooling: zones
  minority_weight: 1
  lr: 3.0e-4
  weight_decay: 5
data:
  image_size: 160
  square: stretched
  batch_size: 32
  val_fraction: 0.15
  balance:
    undersample: 1
    oversample: 0
    smote: 0
  augment:
    rotation: 0
    shift: 0

cosine: true
views: mirror

trainer:
  max_epochs: 20
