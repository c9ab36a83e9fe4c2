import pytest
import yaml

from tests.support import thoraxnet
from thoraxnet.data.errors import InputError
from thoraxnet.papers.e2e_cnn.module import EndToEndModule
from thoraxnet.papers.e2e_cnn.network import EndToEndNet


@pytest.mark.parametrize(("cases", "epochs"), [(500_000, 25), (16_000, 25), (4015, 100), (90, 200)])
def test_a_small_cohort_gets_more_epochs(cases, epochs):
    module = EndToEndModule()
    module.training_cases = cases
    assert module.default_epochs() == epochs


def test_a_command_tells_the_model_its_training_cases(ct_phantoms, tmp_path):
    small = ("--data.image_size", 16, "--trainer.max_steps", 1)
    thoraxnet("fit", "--config", "e2e_cnn", "--data.cohort", ct_phantoms, *small, "--out", tmp_path)
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["trainer"]["max_epochs"] == 200


def test_narrow_settings():
    network = EndToEndNet(48, 0, widths=(2, 3, 4, 5, 6), dense=7)
    assert network.dense[0].weight.shape == (7, 6 * 11 * 11)
    with pytest.raises(InputError, match="five numbers above 0"):
        EndToEndModule(widths=(8, 8))
