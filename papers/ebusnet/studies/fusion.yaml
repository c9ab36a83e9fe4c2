# The paper's argument for figure 2. The cohort needs two modes or more.
title: "EBUSNet: weighted concatenation against CentralNet's weighted sum"
config: ebusnet
settings:
  fixed_test: true
variants:
  weighted concatenation: {model.fusion: concatenation}
  weighted sum: {model.fusion: sum}
