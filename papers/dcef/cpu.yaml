# For a machine without a GPU. Stack it on config.yaml.
model:
  backbones: [resnet18.a1_in1k, efficientnet_b0.ra_in1k, vit_small_patch16_224.augreg_in21k_ft_in1k]
data:
  image_size: 128
  batch_size: 32
trainer:
  max_epochs: 10
