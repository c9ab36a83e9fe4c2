# Multiscale feature weighted fusion with the dual loss. README.md lists the departures.
seed_everything: 0

model:
  class_path: thoraxnet.papers.dual_loss.module.DualLossModule
  init_args:
    backbone: resnet50.a1_in1k
    pretrained: true
    fusion: summation
    losses: dual
    margin: 3.0
    lr: 1.0e-3

data:
  class_path: thoraxnet.common.loading.datamodule.CohortData
  init_args:
    image_size: 128
    field_of_view: 40
    window: [-1000, 400]
    crop: none # for images, which are taken as ready patches
    batch_size: 32
    even_batches: true
    phantoms: ct
    augment:
      horizontal_flip: true
      vertical_flip: true
      rotation: 180
      gain: 0.1

trainer:
  max_epochs: 30

# These take over when no cohort is given.
phantom:
  model:
    backbone: resnet18.a1_in1k
  data:
    image_size: 48
  trainer:
    max_epochs: 10
