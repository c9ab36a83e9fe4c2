"""From a cohort to batches on the device."""
