# For a machine without a GPU. Stack it on config.yaml.
model:
  backbone: resnet18.a1_in1k
data:
  image_size: 64
trainer:
  max_epochs: 20
