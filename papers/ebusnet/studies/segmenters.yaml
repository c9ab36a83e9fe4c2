# The supplement's table 1. For one mode, give --data.modes.
title: Four U-Nets
config: ebusnet/segment.yaml
settings:
  fixed_test: true
variants:
  U-Net: {model.architecture: unet}
  Attention U-Net: {model.architecture: attention_unet}
  R2U-Net: {model.architecture: r2unet}
  Attention R2U-Net: {model.architecture: attention_r2unet}
reference: U-Net
