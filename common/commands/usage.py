"""The commands, and help on them that needs no slow import."""

from dataclasses import dataclass

DATA = """\
  --data.cohort TABLE      the table of your cases, as CSV, TSV or Excel
  --data.positive LABEL    the label that counts as positive, if it is not `malignant` or 1
  --data.columns patient=ID,image=File   what your table calls these columns
  --data.image_dir DIR     the folder that the table's paths start from
  --data.filter RULE       the rows to keep, such as label!=normal
  --data.task NAME         predict a rating instead of the label, such as Spi2 in LIDC-IDRI
  --data.features TABLE    for radiomics, a table of features that you have already
  --data.modes A,B         use only these imaging modes, such as gray,doppler
  --data.panes A,B         the modes of a dual-screen frame, from the left
  --out DIR                the folder to write; by default, a new one in runs/
"""
WANDB = "  --wandb true|PROJECT     log to Weights & Biases\n"
REPORT = """\
  --explain true           add heat maps and the worst errors to the report, with images
  --subgroups A,B:50:70    give results by subgroup: by column A, and by B cut at 50 and 70
  --covariates A,B         compare with a clinical model on these columns
  --readers A --grades 2,3,4a,4b,5   compare with the readers' scores in these columns
"""
TRAINING = f"""\
  --config NAME|FILE       a paper, such as ebusnet, or a YAML file; a later one overrides
  --config NAME/best.yaml  give it after the paper's name, for our best recipe
{DATA}\
  --data.image_size N      the side of the network's input, in pixels
  --data.roi true          crop to each lesion's mask or box
  --data.field_of_view MM  for CT, the side of the square around the nodule, in millimetres
  --trainer.max_epochs N   how many epochs to train; by default, as many as the paper
  --trainer.precision P    32-true, bf16-mixed or 16-mixed
  --seed_everything N      the random seed for the split, the first weights and the batches
  --threshold RULE         youden, sensitivity=0.9, specificity=0.9 or a probability
  --views mirror|turns     average each score over mirrored or rotated copies of the image
  --compile true           compile the network first, which pays only in a long training
  --init_from RUN          fine-tune a trained model; its patients never become test cases
  --data.allow_shortcuts true   train even if something outside the lesion reveals the label
{WANDB}{REPORT}"""
PREVIEW = """\
  --config NAME|FILE       a paper, such as ebusnet, or a YAML file; a later one overrides
  --data.cohort TABLE      the table of your cases, as CSV, TSV or Excel
  --out DIR                the folder for preview.html; by default, runs/preview
  and the options of `fit`, such as --data.roi, --data.panes or --data.augment.rotation
"""
FOLDS = """\
  --folds 5 --repeats 1    how many folds, and how many times to split the patients anew
  --fold K                 run only this fold, counted from 0, as in a job array
  --jobs N                 how many folds train at a time; by default, what the machine allows
  --scheduler ADDRESS      train the folds on the workers of a Dask cluster
  --fixed_test true        every fold's model scores one held-out test set
  --holdout true           use the single split that `fit` uses, instead of folds
  --data.fold_column NAME  take the folds from this column
"""
STUDY = """\
  STUDY                    a YAML file, or the name of a paper's study, such as ebusnet/modes
  and the options of `crossval`, which apply to every variant
"""
FIT = """\
  --trainer.devices N      train with DDP on N devices
  --ckpt_path RUN/last.ckpt   resume that run
"""
SCORING = f"""\
  --ckpt_path RUN/best.ckpt   the model; a cross-validation's folder averages its folds
{DATA}\
  --allow_synthetic true   let a model that was trained on phantoms score real images
"""
LOOSE = """\
  IMAGE|FOLDER|TABLE       what to score; give it first, or with --data.cohort
  --data.mask FILE         the mask of a single image
  --data.box L,T,R,B       or the box around its lesion: left, top, right and bottom, in pixels
  --ckpt_path MODEL.onnx   an exported model, which needs no torch
  --explain                draw each case with its map and probability, on one page
"""
SEGMENTER = "  --segmenter RUN          outlines each lesion, so no mask or box is needed\n"
PATIENTS = "  --same_patients BOOL     whether an ID that the model knows is the same person\n"
CALIBRATE = f"""\
  RUN                      the model: a run folder, a cross-validation or a checkpoint
{DATA}\
  --threshold RULE         by default, the rule that the model was trained with
{PATIENTS}"""
OUTLINE = """\
  TABLE                    a table with `patient` and `image`, and for CT `x`, `y` and `z`
  SCAN --data.mask POINTS  or one scan, with a point list from 3D Slicer
  --ckpt_path SEGMENTER    a trained segmenter; for CT, a starter model is the default
  --data.columns patient=ID,image=File   what your table calls these columns
  --same_patients BOOL     whether an ID that the segmenter knows is the same person
  --out DIR                the folder for the masks, and for a cohort.csv that lists them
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

    def is_asked_for_usage(self, argv: list[str]) -> bool:
        """Tell whether to print `usage`. Lightning answers `--help` among a training's options."""
        is_ours = len(argv) == 1 or self.module != "train"
        return bool(self.options and is_ours and {"-h", "--help"} & set(argv))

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
    "outline": Command(
        "outline", "Outline each lesion: in ultrasound images, or at positions in CT.", OUTLINE
    ),
    "preview": Command("train", "Show the images as a network will see them.", PREVIEW),
    "fit": Command("train", "Train a paper's model, and score the test split.", TRAINING + FIT),
    "crossval": Command("train", "Cross-validate a paper's model, by patient.", TRAINING + FOLDS),
    "study": Command("train", "Cross-validate several variants on the same folds.", STUDY),
    "validate": Command("evaluate", "Score a model's validation cases.", TESTING),
    "test": Command(
        "evaluate", "Test a model on patients that it was not trained on.", SEGMENTER + TESTING
    ),
    "predict": Command(
        "evaluate", "Score an image, a folder or a cohort.", LOOSE + SEGMENTER + SCORING
    ),
    "calibrate": Command(
        "evaluate", "Set a model's calibration and threshold on new cases.", CALIBRATE
    ),
    "export": Command("export", "Save a model as one ONNX file, with a model card."),
    "report": Command("report", "Write the metrics and the report of a prediction table."),
    "compare": Command("report", "Compare models or readers on the same cases, with p-values."),
    "froc": Command("froc", "Measure a nodule detector by LUNA16's rules (FROC)."),
}


def overview() -> str:
    commands = "".join(f"  {name:<10}{command.summary}\n" for name, command in COMMANDS.items())
    return (
        "usage: thoraxnet COMMAND [options]\n\n"
        "Papers on lung nodules and lymph nodes, on your own cohort. For research only.\n\n"
        f"{commands}\n"
        "Start with `thoraxnet fit --config ebusnet`. `thoraxnet COMMAND --help` says more."
    )
