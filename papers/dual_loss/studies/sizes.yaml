# The paper's figure 4. The field of view stays the same.
title: The five input sizes
config: dual_loss
settings:
  phantom: {trainer.max_epochs: 1, folds: 2}
grid:
  data.image_size: [64, 96, 128, 256, 512]
reference: image_size=128
