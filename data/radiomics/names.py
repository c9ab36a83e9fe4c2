"""PyRadiomics' names, in the order in which the kernels give the values."""

import re

SHAPE = """
    MeshVolume VoxelVolume SurfaceArea SurfaceVolumeRatio Sphericity Compactness1 Compactness2
    SphericalDisproportion Maximum2DDiameterSlice Maximum2DDiameterColumn Maximum2DDiameterRow
    Maximum3DDiameter LeastAxisLength MinorAxisLength MajorAxisLength Elongation Flatness
"""
SHAPE_2D = """
    MeshSurface PixelSurface Perimeter PerimeterSurfaceRatio Sphericity SphericalDisproportion
    MaximumDiameter MinorAxisLength MajorAxisLength Elongation
"""
FIRSTORDER = """
    Energy TotalEnergy Entropy Minimum 10Percentile 90Percentile Maximum Mean Median
    InterquartileRange Range MeanAbsoluteDeviation RobustMeanAbsoluteDeviation RootMeanSquared
    StandardDeviation Skewness Kurtosis Variance Uniformity
"""
GLCM = """
    Autocorrelation JointAverage ClusterProminence ClusterShade ClusterTendency Contrast Correlation
    DifferenceAverage DifferenceEntropy DifferenceVariance JointEnergy JointEntropy Imc1 Imc2 Idm
    Idmn Id Idn InverseVariance MaximumProbability SumAverage SumEntropy SumSquares MCC
"""
# The next three classes are the same sixteen sums, over runs, zones and dependences.
GLRLM = """
    ShortRunEmphasis LongRunEmphasis LowGrayLevelRunEmphasis HighGrayLevelRunEmphasis
    ShortRunLowGrayLevelEmphasis ShortRunHighGrayLevelEmphasis LongRunLowGrayLevelEmphasis
    LongRunHighGrayLevelEmphasis GrayLevelNonUniformity GrayLevelNonUniformityNormalized
    RunLengthNonUniformity RunLengthNonUniformityNormalized RunPercentage GrayLevelVariance
    RunVariance RunEntropy
"""
GLSZM = """
    SmallAreaEmphasis LargeAreaEmphasis LowGrayLevelZoneEmphasis HighGrayLevelZoneEmphasis
    SmallAreaLowGrayLevelEmphasis SmallAreaHighGrayLevelEmphasis LargeAreaLowGrayLevelEmphasis
    LargeAreaHighGrayLevelEmphasis GrayLevelNonUniformity GrayLevelNonUniformityNormalized
    SizeZoneNonUniformity SizeZoneNonUniformityNormalized ZonePercentage GrayLevelVariance
    ZoneVariance ZoneEntropy
"""
GLDM = """
    SmallDependenceEmphasis LargeDependenceEmphasis LowGrayLevelEmphasis HighGrayLevelEmphasis
    SmallDependenceLowGrayLevelEmphasis SmallDependenceHighGrayLevelEmphasis
    LargeDependenceLowGrayLevelEmphasis LargeDependenceHighGrayLevelEmphasis GrayLevelNonUniformity
    - DependenceNonUniformity DependenceNonUniformityNormalized - GrayLevelVariance
    DependenceVariance DependenceEntropy
"""
NGTDM = "Coarseness Contrast Busyness Complexity Strength"

CLASSES = {
    "shape": SHAPE.split(),
    "shape2D": SHAPE_2D.split(),
    "firstorder": FIRSTORDER.split(),
    "glcm": GLCM.split(),
    "glrlm": GLRLM.split(),
    "glszm": GLSZM.split(),
    "gldm": GLDM.split(),
    "ngtdm": NGTDM.split(),
}
SHAPES = ("shape", "shape2D")
COLUMNS = [(kind, name) for kind in CLASSES if kind not in SHAPES for name in CLASSES[kind]]
"""The features of one filtered image."""
UNUSED = "-"
DEPRECATED = {"Compactness1", "Compactness2", "SphericalDisproportion", "StandardDeviation"}
"""PyRadiomics gives these only when they are asked for by name."""

DIAGNOSTICS = "diagnostics_"
FEATURE = re.compile(rf".+_({'|'.join(CLASSES)})_\w+", re.IGNORECASE)
