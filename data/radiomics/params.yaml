# The 1,051 features of the radiomics ensemble's paper, for CT in Hounsfield units.
setting:
  binWidth: 25
  resampledPixelSpacing: [1, 1, 1]
  interpolator: sitkBSpline
  padDistance: 5

imageType:
  Original: {}
  LoG: {sigma: [3.0, 5.0]}
  Wavelet: {wavelet: coif1, level: 1, start_level: 0}

# An empty class stands for its default features. The two lists add the deprecated ones.
featureClass:
  shape: [Compactness1, Compactness2, Elongation, Flatness, LeastAxisLength, MajorAxisLength,
          Maximum2DDiameterColumn, Maximum2DDiameterRow, Maximum2DDiameterSlice, Maximum3DDiameter,
          MeshVolume, MinorAxisLength, SphericalDisproportion, Sphericity, SurfaceArea,
          SurfaceVolumeRatio, VoxelVolume]
  firstorder: [10Percentile, 90Percentile, Energy, Entropy, InterquartileRange, Kurtosis, Maximum,
               Mean, MeanAbsoluteDeviation, Median, Minimum, Range, RobustMeanAbsoluteDeviation,
               RootMeanSquared, Skewness, StandardDeviation, TotalEnergy, Uniformity, Variance]
  glcm:
  glrlm:
  glszm:
  gldm:
  ngtdm:
