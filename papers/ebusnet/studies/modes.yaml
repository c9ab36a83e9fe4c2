# The paper's tables 3 and 5.
title: "EBUSNet: the modes alone and combined"
config: ebusnet
settings:
  fixed_test: true
grid:
  data.modes: combinations
