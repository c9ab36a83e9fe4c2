# The paper's figure 5: box plots of accuracy, balanced accuracy and AUC over 5×5 folds.
title: DCEF and its networks in 5×5 cross-validation
config: dcef
settings:
  repeats: 5
  phantom: {data.image_size: 80, trainer.max_epochs: 1, folds: 2, repeats: 2}
variants:
  DCEF: {}
  ResNet-50: {model.backbones: [resnet50.a1_in1k]}
  DenseNet-121: {model.backbones: [densenet121.ra_in1k]}
  VGG-16: {model.backbones: [vgg16.tv_in1k]}
  InceptionV3: {model.backbones: [inception_v3.tv_in1k]}
  ViT: {model.backbones: [vit_base_patch16_224.augreg2_in21k_ft_in1k]}
reference: DCEF
