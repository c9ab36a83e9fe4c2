import numpy as np

from tests.support import QUICK, refusal, rows_of, save, speckle, table_file, thoraxnet

ONE_EPOCH = (*QUICK, "--trainer.max_epochs", 1)


def table_of(folder, frames, labels, **columns):
    names = [save(folder / f"{name}.png", frame).name for name, frame in frames.items()]
    return table_file(folder / "c.csv", patient=frames, image=names, label=labels, **columns)


def test_copies_stay_together_and_are_known_to_the_checkpoint(tmp_path, capsys):
    frames = {f"p{n}": speckle(n) for n in range(18)}
    frames |= {f"q{n}": speckle(n)[4:, ::-1] for n in range(18)}
    labels = [n % 2 for n in range(35)] + [0]
    table, out = table_of(tmp_path, frames, labels), tmp_path / "run"
    thoraxnet("fit", *ONE_EPOCH, "--data.cohort", table, "--out", out)
    assert "join 34 patients into 17 groups" in capsys.readouterr().out
    splits = {row["patient"]: row["split"] for row in rows_of(out / "splits.csv")}
    assert all(splits[f"p{n}"] == splits[f"q{n}"] for n in range(17))
    assert [row["patient"] for row in rows_of(out / "excluded.csv")] == ["p17", "q17"]
    for row in rows_of(out / "predictions.csv"):
        assert row["copy_group"] == f"p{row['patient'][1:]}"

    others = {f"r{n}": np.rot90(speckle(n))[6:, 3:] for n in range(17)}
    table = table_of(tmp_path / "other", others, labels[:17])
    thoraxnet("test", "--ckpt_path", out / "best.ckpt", "--data.cohort", table, "--out", out / "t")
    scored = {row["patient"] for row in rows_of(out / "t/predictions.csv")}
    assert scored == {f"r{n}" for n in range(17) if splits[f"p{n}"] == "test"}


def test_a_split_column_that_parts_copies_stops_the_run_before_it_writes(tmp_path, capsys):
    frames = {f"p{n}": speckle(n) for n in range(6)} | {"q": speckle(0)[4:]}
    split = ["train", "train", "val", "val", "test", "test", "test"]
    table, out = table_of(tmp_path, frames, "0101010", split=split), tmp_path / "run"
    message = refusal(capsys, "fit", *ONE_EPOCH, "--data.cohort", table, "--out", out)
    assert "row 8: patient 'q' shares an image with patient 'p0'" in message
    assert not out.exists()


def test_identical_rows_of_features_are_copies(tmp_path):
    values = np.random.default_rng(0).normal(size=(12, 60))
    values[:, [2, 3]] = values[:, [0, 4]]
    names = [f"p{n:02}" for n in range(60)]
    features = {f"f{n}": column for n, column in enumerate(values)}
    table = table_file(tmp_path / "t.csv", patient=names, case=names, label="01" * 30, **features)
    config = ("--config", "radiomics_ensemble", "--model.max_subsets", 1)
    thoraxnet("fit", *config, "--data.features", table, "--out", tmp_path / "run")
    assert [row["case"] for row in rows_of(tmp_path / "run/excluded.csv")] == ["p03", "p04"]
    grouped = [row for row in rows_of(tmp_path / "run/cases.csv") if row["copy_group"]]
    assert [row["case"] for row in grouped] == ["p00", "p02"]
    assert grouped[0]["split"] == grouped[1]["split"]
