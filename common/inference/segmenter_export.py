"""Put a segmenter's export inside a classifier's, so that one file scores a raw image."""

import json
from dataclasses import dataclass

import numpy as np
import onnx

from thoraxnet.common.inference.onnx_predictor import SEGMENTER
from thoraxnet.data.errors import InputError

HOW = (
    f"The tensor `{SEGMENTER}` holds the bytes of a second ONNX file: the segmenter that finds the "
    "lesion in a whole image. `thoraxnet predict` runs it on each image that has no mask or box."
)
CAUTION = (
    "The results above are the classifier's, with the masks or boxes of its own cohort. "
    "`thoraxnet test --segmenter` measures the two models together."
)


@dataclass(frozen=True)
class ExportedSegmenter:
    content: bytes
    card: str

    def put_into(self, classifier: onnx.ModelProto) -> None:
        """Add it as a tensor that no node reads, so that any runtime still runs the classifier."""
        size = classifier.ByteSize() + len(self.content)
        if size > onnx.checker.MAXIMUM_PROTOBUF:
            raise InputError(
                f"the two models take {size / 1e9:.1f} GB, and one ONNX file holds 2; give one "
                "fold's best.ckpt as --segmenter"
            )
        tensor = onnx.numpy_helper.from_array(np.frombuffer(self.content, np.uint8), SEGMENTER)
        classifier.graph.initializer.append(tensor)
        classifier.metadata_props.add(key=SEGMENTER, value=json.dumps(HOW))

    def card_section(self) -> str:
        """Give what the model card gains, with the segmenter's own card one level down."""
        own = self.card.partition("\n")[2].replace("\n## ", "\n### ")
        return f"\n## The segmenter\n\n{HOW} {CAUTION}\n{own}"
