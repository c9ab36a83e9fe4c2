# In place of the paper's table 3. Each network downloads its ImageNet weights.
title: The dual-loss network against plain backbones
config: dual_loss
settings:
  model.fusion: none
  model.losses: bce
  phantom: {trainer.max_epochs: 2, folds: 2}
variants:
  dual loss: {model.fusion: summation, model.losses: dual}
  timm resnet50: {model.backbone: resnet50.a1_in1k}
  timm densenet121: {model.backbone: densenet121.ra_in1k}
  timm efficientnet_b0: {model.backbone: efficientnet_b0.ra_in1k}
  timm convnext_tiny: {model.backbone: convnext_tiny.fb_in22k_ft_in1k, model.lr: 1.0e-4}
reference: dual loss
