"""Choose the device and the precision that this machine can really train and score with."""

import os
import subprocess
from functools import cache

import torch

from thoraxnet.data.console import say
from thoraxnet.data.errors import InputError, require

OTHER_BUILD = "Install a build of torch that suits it, as pytorch.org lists them"


def accelerator_for(wanted: str) -> str:
    """Turn `auto` and `gpu` into `cuda`, `mps` or `cpu`. Any other name stays as it is.

    Lightning takes any GPU that the driver lists, even one that torch cannot use.
    """
    if wanted not in ("auto", "gpu", "cuda", "mps"):
        return wanted
    if wanted != "cuda" and torch.backends.mps.is_available():
        return "mps"
    if wanted != "mps" and torch.cuda.device_count():
        if not (problem := _cuda_problem()):
            return "cuda"
        if wanted != "auto":
            raise InputError(f"{problem}, or give --trainer.accelerator cpu")
        _say_once(f"{problem}. The CPU is used instead.")
    require(wanted == "auto", "trainer.accelerator", wanted, "one that this machine has")
    return "cpu"


def hide_gpus_that_cannot_start() -> None:
    """Hide the GPUs if their driver does not suit torch, whose optimizers ask it even on a CPU."""
    if torch.cuda.device_count() and _driver_error():
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def best_precision(accelerator: object) -> str:
    """Choose bf16 where the hardware computes in it. Emulated, it is slower than float32."""
    if accelerator == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has = torch.cpu.get_capabilities()
        native = accelerator == "cpu" and any(map(has.get, ("avx512_bf16", "amx_bf16")))
    return "bf16-mixed" if native else "32-true"


def is_exclusive(gpu: int) -> bool:
    """Tell whether an NVIDIA GPU takes only one process at a time, as many clusters set theirs."""
    query = ["nvidia-smi", "--query-gpu=uuid,compute_mode", "--format=csv,noheader"]
    try:
        cards = subprocess.run(query, capture_output=True, text=True, timeout=30).stdout
    except OSError, subprocess.TimeoutExpired:
        return False
    uuid = str(torch.cuda.get_device_properties(gpu).uuid)  # the two number the cards differently
    return any(uuid in card and "Exclusive" in card for card in cards.splitlines())


def _cuda_problem() -> str:
    """Say why torch cannot use the GPUs that the driver lists. It takes no GPU's memory."""
    build = f"torch {torch.__version__} (CUDA {torch.version.cuda})"
    if cause := _driver_error():
        return f"{build} cannot start on this machine's GPU driver: {cause}. {OTHER_BUILD}"
    if torch.version.hip:
        return ""
    cards = [torch.cuda.get_device_properties(gpu) for gpu in range(torch.cuda.device_count())]
    if any(_has_kernels(card.major, card.minor) for card in cards):
        return ""
    return f"{build} has no code for the {cards[0].name}. {OTHER_BUILD}"


def _driver_error() -> str:
    try:
        torch.cuda.init()
    except RuntimeError as error:
        return str(error).partition(". ")[0].strip()
    return ""


def _has_kernels(major: int, minor: int) -> bool:
    """Tell whether torch was built for a GPU of this compute capability.

    Machine code (`sm_80`) runs on later cards of its generation, and PTX (`compute_80`) on all.
    """
    for target in torch.cuda.get_arch_list():
        kind, _, number = target.partition("_")
        built = divmod(int(number.rstrip("af")), 10)
        if built <= (major, minor) and (kind == "compute" or built[0] == major):
            return True
    return False


@cache
def _say_once(message: str) -> None:
    say(message)
