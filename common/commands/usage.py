"""The commands, and help on them that needs no slow import."""

from dataclasses import dataclass

DATA = """\
  --data.cohort TABLE      the cohort: CSV, TSV or xlsx
  --data.positive LABEL    the positive class, if not malignant or 1
  --data.modes A,B         use only these modes
  --out DIR                the folder to write; by default, a new one in runs/
"""
WANDB = "  --wandb true|PROJECT     log to Weights & Biases\n"
TRAINING = f"""\
  --config NAME|FILE       a paper, such as ebusnet, or a YAML file; several stack
{DATA}\
  --data.image_size N      the side of the network's input, in pixels
  --data.roi true          crop to each picture's mask
  --trainer.max_epochs N   by default, the paper's
  --trainer.devices N      train with DDP on N devices
  --trainer.precision P    32-true, bf16-mixed or 16-mixed
  --seed_everything N      fixes the split, the weights and the batches
{WANDB}"""
RESUME = "  --ckpt_path RUN/last.ckpt   resume that run\n"
SCORING = f"  --ckpt_path RUN/best.ckpt   the model\n{DATA}"
PATIENTS = "  --same_patients BOOL     whether a name from the model's cohort is that person\n"
MORE = """
Every --trainer.*, --model.* and --data.* option of LightningCLI works too:
  thoraxnet fit --config NAME --print_config   prints all settings
  thoraxnet fit --config NAME --help           explains the trainer's
  thoraxnet fit --data.help                    explains the data's
  thoraxnet fit --model.help CLASS_PATH        explains a model's"""


@dataclass(frozen=True)
class Command:
    module: str
    summary: str
    options: str = ""
    """For the commands whose own parser needs Lightning."""

    def usage(self, name: str) -> str:
        return f"usage: thoraxnet {name} [options]\n\n{self.summary}\n\n{self.options}{MORE}"


COMMANDS = {
    "prepare": Command("prepare", "Write a cohort table, from class folders or phantoms."),
    "check": Command("check", "Read every file of a cohort, and list its problems."),
    "fit": Command("train", "Train a paper's model, and score the test split.", TRAINING + RESUME),
    "validate": Command("train", "Score a model's validation cases.", SCORING + PATIENTS + WANDB),
    "test": Command("train", "Score the cases a model has not seen.", SCORING + PATIENTS + WANDB),
    "predict": Command("train", "Score a cohort, with or without labels.", SCORING),
}


def overview() -> str:
    commands = "".join(f"  {name:<10}{command.summary}\n" for name, command in COMMANDS.items())
    return (
        "usage: thoraxnet COMMAND [options]\n\n"
        "Papers on lung nodules and lymph nodes, on your own cohort. For research only.\n\n"
        f"{commands}\n"
        "Start with `thoraxnet fit --config ebusnet`. `thoraxnet COMMAND --help` says more."
    )
