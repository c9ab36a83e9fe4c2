# The paper's table 2.
title: Each loss alone, and both
config: dual_loss
grid:
  model.losses: [dual, bce, contrastive]
reference: losses=dual
