"""The options that say how to read a cohort table, for the commands that take no config."""

import argparse


def add_layout_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data.columns", dest="columns", help="your table's names, such as patient=ID,image=File")
    add("--data.image_dir", dest="image_dir", help="the folder that its paths start from")
    add("--data.filter", dest="filter", help="the rows to keep, such as label!=normal")
