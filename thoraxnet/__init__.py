"""Papers on lung nodules and lymph nodes, ready to run on your own cohort."""

import os

__version__ = "0.1.0"

# A checkout made without symbolic links (git's default on Windows) has the
# subpackages one level up.
if not os.path.isdir(os.path.join(__path__[0], "common")):
    __path__.append(os.path.dirname(__path__[0]))
