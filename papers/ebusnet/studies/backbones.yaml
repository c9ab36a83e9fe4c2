# The paper's table 4, on elastography. For another mode, give --data.modes. The first four
# backbones download ImageNet weights, unless you give --model.pretrained false.
title: ENet against mainstream networks
config: ebusnet
settings:
  fixed_test: true
  data.modes: elastography
  model.pretrained: true
  phantom:
    data.image_size: 80 # Inception-v4 needs 75
    trainer.max_epochs: 3
variants:
  ENet: {model.pretrained: false}
  timm vgg11: {model.backbone: vgg11.tv_in1k}
  timm resnet18: {model.backbone: resnet18.a1_in1k}
  timm inception_v4: {model.backbone: inception_v4.tf_in1k}
  timm seresnet50: {model.backbone: seresnet50.a1_in1k}
  timm mobilenetv2_100: {model.backbone: mobilenetv2_100, model.pretrained: false}
  timm mnasnet_100 for NASNet-Mobile: {model.backbone: mnasnet_100, model.pretrained: false}
  torchvision shufflenet_v2_x1_0:
    {model.backbone: torchvision/shufflenet_v2_x1_0, model.pretrained: false}
  torchvision squeezenet1_1: {model.backbone: torchvision/squeezenet1_1, model.pretrained: false}
reference: ENet
