"""The exports of annotation tools. Each format's module has a `read_export`."""

FORMATS = {
    "coco": "COCO JSON",
    "voc": "Pascal VOC XML",
    "yolo": "YOLO text",
    "cvat": "CVAT for images",
    "labelstudio": "Label Studio JSON",
}
