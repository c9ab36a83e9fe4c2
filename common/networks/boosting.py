"""Import XGBoost when a model is fitted. Scoring and exporting do without it."""

from types import ModuleType

from thoraxnet.data.errors import InputError


def import_xgboost() -> ModuleType:
    """Import XGBoost, or say what to install. On macOS it needs a library that pip lacks."""
    try:
        import xgboost
    except ValueError as error:  # its own error class, which cannot be imported then
        raise InputError(
            "XGBoost could not load its library, which needs OpenMP. On macOS run "
            "`brew install libomp`; on Windows install Microsoft's Visual C++ Redistributable; "
            "on Linux install libgomp"
        ) from error
    return xgboost
