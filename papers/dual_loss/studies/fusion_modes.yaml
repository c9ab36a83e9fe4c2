# The paper's figure 3.
title: The four ways to fuse the scales
config: dual_loss
grid:
  model.fusion: [summation, averaging, concatenation, linear]
reference: fusion=summation
