"""The commands, and help on them that needs no slow import."""

from dataclasses import dataclass

DATA = """\
  --data.cohort TABLE      the cohort: CSV, TSV or xlsx
  --data.positive LABEL    the positive class, if not malignant or 1
  --data.columns patient=ID,image=File   your own names; also --data.image_dir
  --data.filter RULE       the rows to keep, such as label!=normal
  --data.task NAME         another target, from a column of ratings, such as Spi2
  --data.features TABLE    for radiomics, a ready table of features
  --data.modes A,B         use only these modes
  --data.panes A,B         the modes of a dual-screen frame, from the left
  --out DIR                the folder to write; by default, a new one in runs/
"""
WANDB = "  --wandb true|PROJECT     log to Weights & Biases\n"
REPORT = """\
  --explain true           add maps, shares and the worst errors, with images
  --subgroups A,B:50:70    break the results down by these columns
  --covariates A,B         compare with a clinical model on these columns
  --readers A --grades 2,3,4a,4b,5   compare with the readers' scores in these columns
"""
TRAINING = f"""\
  --config NAME|FILE       a paper, such as ebusnet, or a YAML file; several stack
  --config NAME/best.yaml  after the paper: its strongest recipe
{DATA}\
  --data.image_size N      the side of the network's input, in pixels
  --data.roi true          crop to each lesion's mask or box
  --data.field_of_view MM  for CT, the side of the square; also --data.planes
  --trainer.max_epochs N   by default, the paper's
  --trainer.precision P    32-true, bf16-mixed or 16-mixed
  --seed_everything N      fixes the split, the weights and the batches
  --threshold RULE         youden, sensitivity=0.9, specificity=0.9 or a probability
  --views mirror|turns     score the mean of several views; also --cosine, --ema
  --compile true           compile the training step, for long runs
  --init_from RUN          start from a trained model, whose patients are never tested
  --data.allow_shortcuts true   train although something outside the lesion tells the label
{WANDB}{REPORT}"""
PREVIEW = """\
  --config NAME|FILE       a paper, such as ebusnet, or a YAML file; several stack
  --data.cohort TABLE      the cohort: CSV, TSV or xlsx
  --out DIR                gets preview.html; by default, runs/preview
  and the options of `fit`, such as --data.roi, --data.panes or --data.augment.rotation
"""
FOLDS = """\
  --folds 5 --repeats 1    the design; the same --out resumes it
  --fold K                 run only this fold, counted from 0, as in a job array
  --jobs N                 how many folds train at a time; by default, what the machine allows
  --scheduler ADDRESS      train them on the workers of a Dask cluster
  --fixed_test true        every fold's model scores one held-out test set
  --holdout true           one split, that of `fit`, in place of folds
  --data.fold_column NAME  take the folds from this column
"""
STUDY = """\
  STUDY                    comes first: a YAML file, or a shipped one such as ebusnet/modes
  and the options of `crossval`, which apply to every variant
"""
FIT = """\
  --trainer.devices N      train with DDP on N devices
  --ckpt_path RUN/last.ckpt   resume that run
"""
SCORING = f"""\
  --ckpt_path RUN/best.ckpt   the model; a crossval folder is its ensemble
{DATA}\
  --allow_synthetic true   let a model that was trained on phantoms score real images
"""
LOOSE = """\
  IMAGE|FOLDER|TABLE       comes first, or as --data.cohort
  --data.mask FILE         the mask of a single image
  --data.box L,T,R,B       or the box around its lesion: left, top, right and bottom, in pixels
  --ckpt_path MODEL.onnx   an exported model, which needs no torch
  --explain                draw each case with its map and probability, on one page
"""
SEGMENTER = "  --segmenter RUN          it finds each lesion, so no mask or box is needed\n"
PATIENTS = "  --same_patients BOOL     whether a name from the model's cohort is that person\n"
CALIBRATE = f"""\
  RUN                      comes first: a run, a cross-validation or a checkpoint
{DATA}\
  --threshold RULE         by default, the rule that the model was trained with
{PATIENTS}"""
OUTLINE = """\
  TABLE                    comes first: `patient`, `image`, and for CT `x`, `y` and `z`
  SCAN --data.mask POINTS  or one scan, with a point list from 3D Slicer
  --ckpt_path SEGMENTER    a run or an export; for CT, by default, the starter model
  --data.columns patient=ID,image=File   your own names; also --data.image_dir, --data.filter
  --out DIR                gets the masks, and cohort.csv, which names them
"""
TESTING = SCORING + PATIENTS + WANDB + REPORT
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
        more = MORE if self.module == "train" else ""
        return f"usage: thoraxnet {name} [options]\n\n{self.summary}\n\n{self.options}{more}"


COMMANDS = {
    "prepare": Command(
        "prepare", "Write a cohort, from folders, annotation tools, public data sets or phantoms."
    ),
    "check": Command("check", "Read every file of a cohort, and list its problems."),
    "features": Command("features", "Write the radiomic features of a cohort's nodules."),
    "detect": Command("detect", "Find, outline and score the lung nodules in CT scans."),
    "outline": Command("outline", "Turn positions in CT, or images, into masks.", OUTLINE),
    "preview": Command("train", "Show the images as a network will see them.", PREVIEW),
    "fit": Command("train", "Train a paper's model, and score the test split.", TRAINING + FIT),
    "crossval": Command("train", "Cross-validate a paper's model, by patient.", TRAINING + FOLDS),
    "study": Command("train", "Cross-validate several variants on the same folds.", STUDY),
    "validate": Command("evaluate", "Score a model's validation cases.", TESTING),
    "test": Command("evaluate", "Score the cases a model has not seen.", SEGMENTER + TESTING),
    "predict": Command(
        "evaluate", "Score an image, a folder or a cohort.", LOOSE + SEGMENTER + SCORING
    ),
    "calibrate": Command(
        "evaluate", "Set a model's calibration and threshold on new cases.", CALIBRATE
    ),
    "export": Command("export", "Write a model as one ONNX file, with its weights and a card."),
    "report": Command("report", "Write the metrics and the report of a prediction table."),
    "compare": Command("report", "Test runs, prediction tables or readers against each other."),
    "froc": Command("froc", "Score marks in scans by LUNA16's rules."),
}


def overview() -> str:
    commands = "".join(f"  {name:<10}{command.summary}\n" for name, command in COMMANDS.items())
    return (
        "usage: thoraxnet COMMAND [options]\n\n"
        "Papers on lung nodules and lymph nodes, on your own cohort. For research only.\n\n"
        f"{commands}\n"
        "Start with `thoraxnet fit --config ebusnet`. `thoraxnet COMMAND --help` says more."
    )
