"""Files to arrays: tables, cohorts, pictures, masks and phantoms. No torch."""
