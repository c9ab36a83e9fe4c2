"""Build a network without drawing its random weights, when a checkpoint is to replace them."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

DRAWS = (
    *(Tensor.uniform_, Tensor.normal_, Tensor.erfinv_),
    *(nn.init.uniform_, nn.init.normal_, nn.init.kaiming_uniform_),
)


class WithoutRandomWeights(TorchFunctionMode):
    """Skips the random draws into parameters, which take most of the time of building."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        if function in DRAWS and isinstance(target, nn.Parameter):
            return target.detach().zero_()
        return function(*args, **kwargs)
