# The paper's figure 6. Each network downloads its ImageNet weights.
title: The depth of the ResNet
config: dual_loss
settings:
  phantom: {trainer.max_epochs: 2, folds: 2}
variants:
  ResNet-18: {model.backbone: resnet18.a1_in1k}
  ResNet-34: {model.backbone: resnet34.a1_in1k}
  ResNet-50: {model.backbone: resnet50.a1_in1k}
  ResNet-101: {model.backbone: resnet101.a1_in1k}
  ResNet-152: {model.backbone: resnet152.a1_in1k}
reference: ResNet-50
