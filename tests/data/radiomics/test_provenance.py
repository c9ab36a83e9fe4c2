import json

import numpy as np
import pytest
import yaml

from tests.ct import ball, tissue, volume
from tests.support import table_file
from thoraxnet.data.errors import InputError
from thoraxnet.data.masks.volume_masks import outline_of
from thoraxnet.data.radiomics.builtin import BuiltIn
from thoraxnet.data.radiomics.comparison import bin_width_difference, settings_difference
from thoraxnet.data.radiomics.extractor import Extractor
from thoraxnet.data.radiomics.provenance import (
    read_table_settings,
    settings_file,
    write_table_settings,
)


def extractor(text, engine="builtin"):
    return Extractor(json.dumps(yaml.safe_load(text)), engine)


def measured(settings):
    engine = BuiltIn(json.loads(settings.params))
    return engine.names, engine(volume(tissue(0)), outline_of(ball() > 0))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("{}", "setting: {binWidth: 25.0, additionalInfo: true, label: 2, distances: [1]}"),
        ("{}", "{setting: {interpolator: sitkLinear, padDistance: 9}, featureClass: {glcm: }}"),
        ("setting: {binCount: 8, binWidth: 5}", "setting: {binCount: 8}"),
        ("setting: {binWidth: 5}", "imageType: {Original: {binWidth: 5}, LoG: {sigma: [1]}}"),
        ("setting: {resegmentRange: [400, -900]}", "setting: {resegmentRange: [-900, 400]}"),
    ],
)
def test_settings_that_mean_the_same_give_the_same_values(first, second):
    assert settings_difference(extractor(first), extractor(second, "pyradiomics")) is None
    ours, theirs = (dict(zip(*measured(extractor(t)), strict=True)) for t in (first, second))
    assert len(shared := ours.keys() & theirs.keys()) > 20
    assert all(ours[name] == theirs[name] for name in shared)


@pytest.mark.parametrize(
    ("found", "difference"),
    [
        ("setting: {binWidth: 5}", "binWidth 5, not 25"),
        ("setting: {binCount: 32}", "binCount 32, not null"),
        ("setting: {normalize: true, normalizeScale: 100}", "normalize true, not false"),
        (
            "setting: {resampledPixelSpacing: [2, 2, 2]}",
            "resampledPixelSpacing [2, 2, 2], not null",
        ),
        ("imageType: {Wavelet: {wavelet: haar}}", 'wavelet "haar", not "coif1" for Wavelet images'),
        ("setting: {force2D: true}", "force2D true, not false"),
        ("setting: {lbp3DLevels: 3}", "lbp3DLevels 3, not null"),
    ],
)
def test_the_first_difference_is_named(found, difference):
    expected = extractor("imageType: {Original: , Wavelet: }")
    assert settings_difference(extractor(found), expected) == difference


@pytest.mark.parametrize("width", [5, 10, 25, 50])
def test_the_values_alone_tell_another_bin_width(width):
    made = extractor(f"setting: {{binWidth: {width}}}")
    names, values = measured(made)
    assert bin_width_difference(names, values[None], made) is None
    difference = bin_width_difference(names, values[None], extractor("setting: {binWidth: 2}"))
    assert float(difference.split()[2].rstrip(",")) == pytest.approx(width, rel=0.25)
    assert bin_width_difference(names, np.zeros((1, len(names))), made) is None


def test_the_settings_outlast_a_spreadsheet_but_not_other_values(tmp_path):
    table, made = tmp_path / "f.csv", extractor("setting: {binWidth: 5}")
    table.write_text("case;x_glcm_Idm;x_glcm_Id;label\nb;1;1;0\na;0,1235;1,23E+11;1\n")
    assert read_table_settings(table) is None
    values = np.array([0.123456, 123456789012.0])
    write_table_settings(table, made, "a", ["x_glcm_Idm", "x_glcm_Id"], values)
    assert read_table_settings(table) == made
    assert read_table_settings(table_file(table, case=["a"], x_glcm_Idm=[0.5])) is None
    settings_file(table).write_text("[]")
    with pytest.raises(InputError, match=r"f\.settings\.json is damaged"):
        read_table_settings(table)


def test_a_table_from_pyradiomics_gives_settings_that_repeat_it(tmp_path):
    library = pytest.importorskip("radiomics.featureextractor")
    rows = []
    for width in (5, 10):
        made = library.RadiomicsFeatureExtractor(binWidth=width, resampledPixelSpacing=(2, 2, 2))
        made.enableImageTypeByName("LoG", customArgs={"sigma": [2.0]})
        rows.append(made.execute(volume(tissue(0)), volume(ball())))

    def table_of(*rows):
        columns = {name: [str(row[name]) for row in rows] for name in rows[0]}
        return table_file(tmp_path / "f.csv", case=range(len(rows)), **columns)

    settings = read_table_settings(table_of(rows[0], rows[0]))
    assert settings.engine == "builtin"
    expected = {name: float(v) for name, v in rows[0].items() if "diagnostics" not in name}
    assert dict(zip(*measured(settings), strict=True)) == pytest.approx(expected, rel=1e-5)
    with pytest.raises(InputError, match="row 3: it was made with binWidth 10, not 5 as row 2"):
        read_table_settings(table_of(*rows))
