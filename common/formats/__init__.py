"""What users store: configs, run folders and a model's record, with their migrations. No torch."""

from thoraxnet.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "config": "RunConfig",
        "data_settings": "DataSettings ImageSettings",
        "feature_settings": "FeatureSettings",
        "model_info": "InputSpec ModelInfo",
        "run_folder": "RunFolder",
        "roles": "Local LocalPath Stored",
    },
)
