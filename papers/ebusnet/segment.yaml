# The supplement's segmentation of the lymph node. It needs masks, and no labels.
seed_everything: 0

model:
  class_path: thoraxnet.papers.ebusnet.segmenter.UNetModule
  init_args:
    architecture: unet
    width: 32
    lr: 0.01
    weight_decay: 5.0e-4

data:
  class_path: thoraxnet.common.loading.datamodule.CohortData
  init_args:
    image_size: 224
    crop: scan
    square: stretched # so that no part of the scan is cut off
    roi: false
    masks: true
    batch_size: 8
    augment:
      horizontal_flip: true
      rotation: 10
      shift: 0.1
      zoom: 0.25
      gain: 0.25
      contrast: 0.25

trainer:
  max_epochs: 200

# These take over when no cohort is given.
phantom:
  model:
    width: 8
  data:
    image_size: 32
  trainer:
    max_epochs: 5
