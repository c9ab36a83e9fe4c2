"""Each variant of each shipped study is planned and built, and takes a training step.

Studies are found by their files, so a new one needs no edit here. Nothing is downloaded.
"""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import timm
import torch
from lightning.pytorch.utilities import move_data_to_device

from tests.support import table_file
from thoraxnet.common.formats.config_files import dotted_settings
from thoraxnet.common.formats.feature_settings import FeatureSettings
from thoraxnet.common.networks.backbone import Backbone
from thoraxnet.common.runs.fold_jobs import Plan
from thoraxnet.common.runs.study import variant_configs
from thoraxnet.common.runs.study_file import read_study, shipped_studies
from thoraxnet.common.runs.trainer import epochs_of, new_trainer, techniques
from thoraxnet.common.runs.training_settings import training_config
from thoraxnet.common.training.model import info_for
from thoraxnet.data.phantoms.candidates import write_candidate_phantoms
from thoraxnet.data.phantoms.nodules import write_ct_phantoms
from thoraxnet.data.phantoms.ultrasound import write_phantoms

SMALL = {"val_fraction": 0.25, "allow_shortcuts": True}
ON_CPU = {"accelerator": "cpu", "precision": "32-true", "enable_progress_bar": False}
TINY = {"backbone": "test_resnet.r160_in1k", "backbones": ["test_resnet.r160_in1k"] * 2}
"""These stand in for a config's networks. A variant that names its own keeps them."""
HUGE = 40e6
"""A model with more weights takes its step on the meta device, which computes only shapes."""
RATINGS = ("sphericity", "lobulation", "spiculation", "texture", "margin", "malignancy")


@pytest.fixture(scope="module")
def cohorts(tmp_path_factory):
    """The options that give each kind of config a tiny cohort."""
    root, random = tmp_path_factory.mktemp("studies"), np.random.default_rng(0)
    grades, names = np.arange(80) % 5 + 1, [f"n{number}" for number in range(80)]
    ratings = dict.fromkeys(RATINGS, grades) | {"calcification": grades + 1}
    rated = table_file(root / "rated.csv", patient=names, case=names, label=grades // 4, **ratings)
    values = {f"f{number}": grades + random.normal(size=80) for number in range(3)}
    features = table_file(root / "features.csv", case=names, **values)
    tables = {
        "ultrasound": write_phantoms(root / "ultrasound", patients=20, frames=1),
        "ct": write_ct_phantoms(root / "ct", patients=24),
        "candidates": write_candidate_phantoms(root / "candidates", 6),
    }
    return {
        kind: {"cohort": str(table), "batch_size": 2, "image_size": 32}
        for kind, table in tables.items()
    } | {"features": {"cohort": str(rated), "features": str(features)}}


@pytest.fixture(scope="module")
def stepped():
    """The models and inputs that have taken their step, in any study."""
    return set()


def small_variants(study, cohorts):
    """Give each variant's config. Options go by section, since the parser takes long for each."""
    configs = [*study.configs, study.settings]
    shipped = dotted_settings(configs)
    is_table = shipped["data.class_path"] == FeatureSettings.class_path
    data = cohorts["features" if is_table else shipped.get("data.phantoms", "ultrasound")]
    for name in ("image_size", "modes"):  # what the study needs of phantoms
        if needed := shipped.get(f"phantom.data.{name}"):
            data = data | {name: needed}
    tiny = {name: networks for name, networks in TINY.items() if shipped.get(f"model.{name}")}
    options = [{"data": data | SMALL} | ({"model": tiny} if tiny else {})]
    base = training_config(configs, options, crossval=True)
    two_folds = replace(base.crossval, folds=2, repeats=1)
    return [
        replace(config, crossval=two_folds, trainer=config.trainer | ON_CPU)
        for _, config in variant_configs(study, base, [], options)
    ]


def with_flat_weights(model):
    """Fill a model from the meta device. Drawing random weights would take most of the time."""
    model.to_empty(device="cpu")
    for tensor in model.parameters():
        torch.nn.init.constant_(tensor, len(tensor) / tensor.numel())
    for tensor in model.buffers():
        tensor.fill_(1)
    return model


def take_step_on_meta(model, data):
    batch = move_data_to_device(next(iter(data.train_dataloader())), torch.device("meta"))
    with patch("torch.autocast"):  # the meta device has none
        model.training_step(batch).backward()
    assert all(weight.grad is not None for weight in model.parameters() if weight.requires_grad)


def take_step(model, experiment, folder):
    config = experiment.config
    callbacks = [*techniques(model, config, seed=0), *model.callbacks()]
    limits = {"max_epochs": epochs_of(model, config), "max_steps": 1, "limit_val_batches": 0}
    trainer = new_trainer(config, callbacks, folder, **limits)
    trainer.fit(model, datamodule=experiment.data)
    assert trainer.global_step == 1
    assert not model.in_epochs or trainer.callback_metrics["train/loss"].isfinite()


@pytest.mark.parametrize("name", shipped_studies())
def test_each_variant_takes_a_step(name, cohorts, stepped, tmp_path):
    study = read_study(name)
    variants = small_variants(study, cohorts)
    assert len({repr(config) for config in variants}) == len(variants)
    splits = []
    for config in variants:
        plan = Plan.of(config)
        splits.append([fold.splits for fold in plan.folds])
        experiment, data = plan.experiment, plan.experiment.data
        work = repr(replace(config, crossval=None).with_data(task=None))
        if work in stepped:
            continue
        stepped.add(work)
        data.assign(plan.folds[0].splits, seed=0)
        with torch.device("meta"):
            model = experiment.untrained(info_for(data, experiment.config, None))
        assert study.against in (None, *model.parts())
        for part in model.modules() if model.pretrained else ():
            if isinstance(part, Backbone):
                assert timm.get_pretrained_cfg(part.name).has_weights
        if sum(weight.numel() for weight in model.parameters()) > HUGE:
            take_step_on_meta(model, data)
        else:
            take_step(with_flat_weights(model), experiment, tmp_path)
    assert study.against or all(folds == splits[0] for folds in splits)
