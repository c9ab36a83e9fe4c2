# Not in the paper, whose three channels appear to be one slice. The cohort must point into scans.
title: One slice, adjacent slices or three orthogonal planes
config: e2e_cnn
grid:
  data.planes: [axial, adjacent, orthogonal]
reference: planes=axial
