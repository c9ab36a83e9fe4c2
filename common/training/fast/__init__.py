"""The fast path of a training step: quicker layers for a CPU, CUDA graphs, and compiling."""
