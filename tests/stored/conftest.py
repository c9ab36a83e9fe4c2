import cv2
import pytest


@pytest.fixture
def phantoms(phantoms):
    """The images that the stored models were trained on, which bear a caption in OpenCV's font."""
    if cv2.getVersionMajor() < 5:
        pytest.skip("OpenCV 4 has another font, so its phantoms are not those of the stored runs")
    return phantoms
