import os
from pathlib import Path

# Results depend on the number of threads, and the tests run side by side themselves.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import onnxruntime before thoraxnet

import pytest
from hypothesis import settings

from tests.support import QUICK, thoraxnet
from thoraxnet.data.phantoms.nodules import write_ct_phantoms
from thoraxnet.data.phantoms.ultrasound import write_phantoms

pytest_plugins = ["tests.speedups"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_folders(tmp_path_factory):
    """No test touches the user's cache, the checkout or the network."""
    with pytest.MonkeyPatch.context() as patch:
        home = tmp_path_factory.mktemp("home")
        # The workers share a cache, as a user's runs do, so each real image is cropped once.
        shared = home.parent.parent if "PYTEST_XDIST_WORKER" in os.environ else home
        patch.setenv("XDG_CACHE_HOME", str(shared / "cache"))
        # The hub has read the environment already, when the tests were collected.
        patch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(home / "hub"))
        for name in ("CACHE", "CONFIG", "DATA"):
            patch.setenv(f"WANDB_{name}_DIR", str(home / "wandb"))
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
        # These triple a report's time. tests/common/report/test_paper_report.py makes them.
        patch.setattr("thoraxnet.common.report.page.PRINT_FORMATS", ())
        patch.chdir(home)
        yield


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    """39 cases of 36 patients, in three modes. Tests that edit it work on a copy."""
    return write_phantoms(tmp_path_factory.mktemp("phantoms"), patients=36, frames=2)


@pytest.fixture(scope="session")
def ct_phantoms(tmp_path_factory):
    """66 nodules of 60 patients."""
    return write_ct_phantoms(tmp_path_factory.mktemp("ct"), patients=60)


@pytest.fixture(scope="session")
def run(phantoms, tmp_path_factory, _private_folders):
    """A finished run on `phantoms`."""
    out = tmp_path_factory.mktemp("run")
    thoraxnet("fit", *QUICK, "--data.cohort", phantoms, "--out", out)
    return out


@pytest.fixture(scope="session")
def real_data_if_any():
    folder = os.environ.get("THORAXNET_TEST_DATA")
    return folder and (Path(__file__).parent.parent / folder).resolve()


@pytest.fixture(scope="session")
def real_data(real_data_if_any):
    return real_data_if_any or pytest.skip("THORAXNET_TEST_DATA is not set")
