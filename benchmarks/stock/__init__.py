"""The baseline: five folds in the plain Lightning script that a researcher would write by hand.

It takes only the networks and their equations from thoraxnet. The data, splits, augmentation, batch
size and epochs are those of a thoraxnet cross-validation, whose folder it reads.
"""

import os

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
