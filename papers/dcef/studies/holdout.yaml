# The paper's own design, for its table 1 and its figures 3, 4, 6 and 7: half of the patients
# train, 20% validate and 30% test.
title: DCEF and its networks on a 50/20/30 split
config: dcef
settings:
  holdout: true
  data.val_fraction: 0.2
  data.test_fraction: 0.3
  phantom: {data.image_size: 80, trainer.max_epochs: 2} # InceptionV3 needs 75 pixels
variants:
  DCEF: {}
  ResNet-50: {model.backbones: [resnet50.a1_in1k]}
  DenseNet-121: {model.backbones: [densenet121.ra_in1k]}
  VGG-16: {model.backbones: [vgg16.tv_in1k]}
  InceptionV3: {model.backbones: [inception_v3.tv_in1k]}
  ViT: {model.backbones: [vit_base_patch16_224.augreg2_in21k_ft_in1k]}
reference: DCEF
