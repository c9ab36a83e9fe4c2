"""Files to arrays: tables, cohorts, images, masks and phantoms. No torch."""
