"""What the numerical kernels of radiomics and of training are built with, on Numba."""
