# The paper's table 2. Every row of the cohort needs a mask.
title: "ENet: each mode with and without the ROI"
config: ebusnet
settings:
  fixed_test: true
grid:
  data.modes: each
  data.roi: [false, true]
reference: roi=false
