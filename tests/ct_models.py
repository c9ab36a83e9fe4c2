"""Exported models for CT whose answers are known: they go by density alone."""

import json

import onnx
import onnx.parser

from thoraxnet.common.formats.config import ModelSettings, RunConfig
from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.formats.migrations import EXPORT_FORMAT
from thoraxnet.common.formats.model_info import InputSpec, ModelInfo
from thoraxnet.common.tasks import CLASSIFICATION, SEGMENTATION

HALFWAY = 107
"""The grey level of -410 HU, between lung and a solid nodule."""
CLASSIFIER = """
    classifier (uint8[cases, 16, 16, 1] image) => (float[cases, 1] logits) {{
        levels = Cast <to = 1> (image)
        flat = Flatten (levels)
        mean = ReduceMean <axes = [1]> (flat)
        middle = Constant <value_float = {middle}.0> ()
        scale = Constant <value_float = 10.0> ()
        above = Sub (mean, middle)
        logits = Div (above, scale)
    }}
"""
SEGMENTER = """
    segmenter (uint8[cases, 64, 64, 3] image) => (float[cases, 64, 64] probability) {{
        levels = Cast <to = 1> (image)
        grey = ReduceMean <axes = [3], keepdims = 0> (levels)
        middle = Constant <value_float = {middle}.0> ()
        scale = Constant <value_float = 20.0> ()
        above = Sub (grey, middle)
        logits = Div (above, scale)
        probability = Sigmoid (logits)
    }}
"""


def density_classifier(path, field_of_view=8, middle=180, **info):
    """Write a model whose logit is a tenth of its square's mean grey level above `middle`."""
    data = ImageSettings(image_size=16, field_of_view=field_of_view)
    return _exported(path, CLASSIFIER.format(middle=middle), CLASSIFICATION, data, **info)


def density_segmenter(path):
    data = ImageSettings(image_size=64, field_of_view=32, masks=True)
    return _exported(path, SEGMENTER.format(middle=HALFWAY), SEGMENTATION, data)


def _exported(path, graph, task, data, kind="ct", **info):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]>{graph}')
    config = RunConfig(model=ModelSettings("density.module.Model"), data=data)
    card = ModelInfo(InputSpec({"image": 1}, kind, data.image_size), config, **info).as_dict()
    stored = {"format_version": EXPORT_FORMAT, "task": task.name, "cards": [card]}
    onnx.helper.set_model_props(model, {"thoraxnet": json.dumps(stored)})
    onnx.save(model, path)
    return path
