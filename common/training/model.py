"""The base of every paper's LightningModule, whether it classifies or segments."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from lightning.pytorch import LightningModule
from torch import Tensor, nn

from thoraxnet.common.formats.model_info import Card
from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.networks.backbone import Backbone
from thoraxnet.common.training.checkpoints import write_card
from thoraxnet.data.errors import require


class Model(LightningModule, ABC):
    card: Card
    network: nn.Module
    task: ClassVar[str]
    in_epochs: ClassVar[bool] = True
    """False for a model that is fitted in one step."""
    takes_soft_labels = False
    """Whether its loss reads `Batch.soft_target`."""
    pretrained = False
    weights_file: str | None = None

    @abstractmethod
    def build_network(self, channels: dict[str, int]) -> nn.Module:
        """A network for these modes."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """The training loss. It must not read a tensor's value, which would wait for a GPU."""

    def default_epochs(self) -> int:
        """How long to train when `--trainer.max_epochs` is not set."""
        return 100

    def tracked(self) -> dict[str, Tensor]:
        """Learned numbers to log after each epoch. The report draws those of each `group/name`."""
        return {}

    def describe(self) -> str:
        """The network, its loss and its optimizer, in sentences for the report's methods."""
        return f"The model was {type(self).__name__}."

    def describe_rate(self, highest: float, own: str) -> str:
        """For `describe`. A shared schedule replaces the paper's `own`."""
        cycles, warms = self.card.settings.get("snapshots", 1), self.card.settings.get("cosine")
        if cycles > 1 or warms:
            own = f"{'warmed up to' if warms else 'began at'} {highest:g} and fell by a cosine"
            own += f", in each of {cycles} cycles" * (cycles > 1)
        return f"a learning rate that {own}"

    def parts(self) -> dict[str, str]:
        """Parts of the model whose scores are kept too: a column's name, and a title, for each."""
        return {}

    def start_from(self, backbone: str | None, pretrained: bool, weights_file: str | None) -> None:
        """Say, in `__init__`, what the network's `Backbone` starts from, if it has one."""
        suits = bool(backbone) or not weights_file
        require(suits, "model.weights_file", weights_file, "left out with no backbone or encoder")
        self.pretrained = bool(backbone and (pretrained or weights_file))
        self.weights_file = weights_file

    def load_pretrained(self) -> None:
        """Set the starting weights of a new training. A checkpoint has no need of them."""
        for part in self.network.modules() if self.pretrained else ():
            if isinstance(part, Backbone):
                part.load_pretrained(self.weights_file)

    def build(self, card: Card) -> None:
        """The modes come from the cohort, so the network is made after it has been read."""
        self.card = card
        self.network = self.build_network(card.channels)

    @property
    def views(self) -> str:
        """One view is enough to compare the epochs."""
        state = self._trainer and self.trainer.state
        fitting = state and state.fn == "fit" and state.stage
        return "one" if fitting else self.card.settings.get("views", "one")

    def planned_epochs(self) -> int:
        """What a schedule should span."""
        limit = self.trainer.max_epochs or -1
        return limit if limit > 0 else self.default_epochs()

    def training_step(self, batch: Batch) -> Any:
        return self.loss(batch)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        write_card(checkpoint, self.card)
