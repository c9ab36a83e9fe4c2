# ENet (one mode) and EBUSNet (several), by the paper's recipe. README.md lists the departures.
seed_everything: 0

model:
  class_path: thoraxnet.papers.ebusnet.module.EBUSNetModule
  init_args:
    lr: null # the paper's: 0.005 for ENet, 0.004 for EBUSNet
    final_lr: 4.0e-5
    weight_decay: 5.0e-4
    class_weights: [1.0, 0.66]

data:
  class_path: thoraxnet.common.loading.datamodule.CohortData
  init_args:
    image_size: 224
    crop: scan
    roi: false
    batch_size: 32
    test_draws: 5
    augment:
      horizontal_flip: true
      rotation: 10
      shift: 0.05
      zoom: 0.1
      gain: 0.1

trainer:
  max_epochs: null # the paper's: 150 for ENet, 450 for EBUSNet

# These take over when no cohort is given.
phantom:
  data:
    image_size: 32
  trainer:
    max_epochs: 20
