"""The LightningDataModule that serves a cohort of images or CT scans."""

from dataclasses import replace
from os import PathLike
from typing import Any

from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.loading.augment import augmented
from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.loading.cases import CaseData
from thoraxnet.common.loading.pipeline import Pipeline


class CohortData(CaseData):
    """A cohort's images, or squares from its CT scans, cached once and drawn by index.

    It takes every `--data.*` option as a keyword. `ImageSettings` lists them.

    Args:
        cohort: The cohort table. Without one, synthetic phantoms are used.
        same_patients: Whether a patient with a name from a trained model's cohort is that person.
        allow_padding: The name of `allow_shortcuts` in stored configs.
    """

    settings: ImageSettings

    def __init__(
        self,
        cohort: str | PathLike[str] | None = None,
        *,
        same_patients: bool | None = None,
        allow_padding: bool = False,
        **options: Any,
    ) -> None:
        settings = ImageSettings(cohort=cohort, **options)  # type: ignore[arg-type]
        settings = replace(settings, allow_shortcuts=settings.allow_shortcuts or allow_padding)
        super().__init__(settings, ["cohort", "allow_shortcuts", *options], same_patients)
        self.pipeline = Pipeline(settings.albumentations) if settings.albumentations else None

    def on_after_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Batch:
        """Augment a training batch on its device. Every batch leaves in float32."""
        if self.trainer and self.trainer.training and self.pipeline is None:
            return self.augmented(batch)
        return replace(batch, images={mode: image.float() for mode, image in batch.images.items()})

    def augmented(self, batch: Batch) -> Batch:
        return augmented(batch, self.settings.augment)
