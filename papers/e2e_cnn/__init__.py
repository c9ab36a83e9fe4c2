"""An end-to-end CNN that tells nodules from other LUNA16 candidates."""
