# Deep cross-entropy fusion of five networks. README.md lists the departures.
seed_everything: 0

model:
  class_path: thoraxnet.papers.dcef.module.DCEFModule
  init_args:
    backbones:
      - resnet50.a1_in1k
      - densenet121.ra_in1k
      - vgg16.tv_in1k
      - inception_v3.tv_in1k
      - vit_base_patch16_224.augreg2_in21k_ft_in1k
    pretrained: true
    pi_from: training
    tau: 1.0
    minority_weight: 2.0
    lr: null # 0.01 from pretrained weights, and the paper's 0.1 from random ones
    momentum: 0.9
    weight_decay: 5.0e-4

data:
  class_path: thoraxnet.common.loading.datamodule.CohortData
  init_args:
    image_size: 224
    crop: scan
    roi: auto # the square around the mask, if every image has one
    roi_margin: 0.2
    square: whole
    masks: true
    batch_size: 128
    even_batches: true
    val_fraction: 0.2
    test_fraction: 0.3
    balance:
      undersample: 0.9
      oversample: 0.25
      smote: 0.25
    augment:
      horizontal_flip: true
      rotation: 15
      shift: 0.1

training_roc: true # the paper's figure 3

trainer:
  max_epochs: 100

# These take over when no cohort is given.
phantom:
  model:
    backbones: [resnet18.a1_in1k, efficientnet_b0.ra_in1k]
  data:
    modes: elastography
    image_size: 64
    batch_size: 32
  trainer:
    max_epochs: 6
