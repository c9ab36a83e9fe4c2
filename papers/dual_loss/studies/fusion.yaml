# The paper's table 1.
title: With and without multiscale feature weighted fusion
config: dual_loss
variants:
  with fusion: {model.fusion: summation}
  without fusion: {model.fusion: none}
