"""CT radiomics with a diversity-weighted ensemble of five classifiers."""
