"""A multiscale network with a contrastive and a cross-entropy loss, for CT nodules."""
