# For 8-bit images such as ultrasound: 32 grey levels from black to white.
# No feature depends on the size of a pixel, which many such files do not record.
setting:
  binWidth: 8.0 # as a whole number, it makes PyRadiomics overflow on 8-bit values
  force2D: true

imageType:
  Original: {}
  Wavelet: {wavelet: coif1, level: 1, start_level: 0}

featureClass:
  shape2D: [Elongation, Sphericity]
  firstorder: [10Percentile, 90Percentile, Energy, Entropy, InterquartileRange, Kurtosis, Maximum,
               Mean, MeanAbsoluteDeviation, Median, Minimum, Range, RobustMeanAbsoluteDeviation,
               RootMeanSquared, Skewness, Uniformity, Variance]
  glcm:
  glrlm:
  glszm:
  gldm:
  ngtdm:
