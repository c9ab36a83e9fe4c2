# The paper's table 3.
title: Each network alone, and growing combinations
config: dcef
settings:
  phantom: {data.image_size: 80, trainer.max_epochs: 1, folds: 2} # InceptionV3 needs 75 pixels
variants:
  ResNet-50:
    model.backbones: [resnet50.a1_in1k]
  DenseNet-121:
    model.backbones: [densenet121.ra_in1k]
  VGG-16:
    model.backbones: [vgg16.tv_in1k]
  InceptionV3:
    model.backbones: [inception_v3.tv_in1k]
  ViT:
    model.backbones: [vit_base_patch16_224.augreg2_in21k_ft_in1k]
  VGG and ResNet:
    model.backbones: [vgg16.tv_in1k, resnet50.a1_in1k]
  and DenseNet:
    model.backbones: [vgg16.tv_in1k, resnet50.a1_in1k, densenet121.ra_in1k]
  and Inception:
    model.backbones: [vgg16.tv_in1k, resnet50.a1_in1k, densenet121.ra_in1k, inception_v3.tv_in1k]
  all five:
    model.backbones:
      - resnet50.a1_in1k
      - densenet121.ra_in1k
      - vgg16.tv_in1k
      - inception_v3.tv_in1k
      - vit_base_patch16_224.augreg2_in21k_ft_in1k
reference: all five
