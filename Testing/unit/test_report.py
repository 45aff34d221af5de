import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from pypdf import PdfReader

import steadyct
from steadyct.analysis.dictionary import FLAGS, SCAN_VALUES
from steadyct.analysis.stored import kept_images, restore
from steadyct.records import flattened
from steadyct.report import pdf_page
from steadyct.report.save import save_report
from Testing.chests import array, like


def text_boxes(figure):
    figure.set_dpi(400)  # at a screen's resolution, letters are fitted to its pixels
    renderer = FigureCanvasAgg(figure).get_renderer()
    texts = [text for text in figure.texts if text.get_text()]
    return [t.get_window_extent(renderer).transformed(figure.transFigure.inverted()) for t in texts]


def assert_within_margins(figure):
    for box in text_boxes(figure):
        assert pdf_page.LEFT - 0.003 < box.x0 < box.x1 < pdf_page.RIGHT + 0.008
        assert box.y0 > pdf_page.BOTTOM - 0.006


@given(st.text("W@il .$_é\n", min_size=1), st.integers(20, 100))
def test_no_text_crosses_a_margin(words, repeats):
    text = words * repeats
    page = pdf_page.PdfPage("Heading", text)
    page.paragraphs(0.1, pdf_page.BOTTOM, [text] * 3, 8)
    assert_within_margins(page.figure)


def test_a_report_with_every_warning_and_long_names_fits(an_analysis, tmp_path, monkeypatch):
    monkeypatch.setattr(
        pdf_page.PdfPage,
        "save",
        lambda page, path: (assert_within_margins(page.figure), path.touch()),
    )
    record = replace(
        an_analysis.record,
        acquisition=replace(an_analysis.record.acquisition, model="W" * 200, kernel="M" * 64),
        flags=[flag.code for flag in FLAGS],
        warnings=[f"{flag.value}. " * 3 for flag in FLAGS],
    )
    crowded = replace(an_analysis, record=record)
    save_report(crowded, tmp_path / "report.pdf", title="Name " * 60)


def test_the_report_says_what_it_shows_and_what_to_quote(a_chest, tmp_path):
    image = like(a_chest.image, array(a_chest.image))
    image.SetMetaData("0018|1210", "B31f")
    save_report(steadyct.analyze(image), tmp_path / "report.pdf")
    text = " ".join(PdfReader(tmp_path / "report.pdf").pages[0].extract_text().split())
    for words in ("kernel B31f", "of 40 from the feet", "right upper", "quote", "Fleischner"):
        assert words in text


def test_flags_have_distinct_codes_and_every_value_is_explained(an_analysis):
    assert len({flag.code for flag in FLAGS}) == len(FLAGS)
    explained = {key for key in SCAN_VALUES if not key.startswith("lobe_differences")}
    assert explained <= flattened(an_analysis.results).keys()


def test_neighbouring_lobes_are_compared(a_chest):
    labels = array(a_chest.anatomy)
    upper = (np.arange(len(labels)) >= 20)[:, None, None]
    lobes = np.select([labels == 1, labels == 2], [np.where(upper, 1, 3), np.where(upper, 4, 5)])
    lobes[17:20][labels[17:20] == 1] = 2
    results = steadyct.analyze(
        a_chest.image,
        segmentation=like(a_chest.image, lobes.astype(np.uint8)),
        label_scheme="lobes",
    ).results
    first, second = (
        results["regions"][f"right_{n}_lobe"]["harmonized"] for n in ("upper", "lower")
    )
    difference = results["lobe_differences"]["right_upper_minus_right_lower"]["laa950_percent"]
    assert difference == first["laa950_percent"] - second["laa950_percent"] > 10
    assert len(results["lobe_differences"]) == 4


@pytest.mark.parametrize("options", [{}, {"detail": 20, "null_model": "published"}])
def test_a_saved_analysis_is_restored_unless_it_was_edited(a_chest, options):
    analysis = steadyct.analyze(a_chest.image, **options)
    saved = {
        "labels": analysis.anatomy.image,
        "lobes": analysis.anatomy.lobes_image,
        "harmonized": analysis.harmonization.image,
        **kept_images(analysis),
        "results": json.loads(json.dumps(analysis.results)),
    }
    restored = restore(a_chest.image, **saved)
    assert restored.record == analysis.record
    assert restored.anatomy.supplied == analysis.anatomy.supplied == set()
    assert restored.at_significance(0.01).results == analysis.at_significance(0.01).results
    with pytest.raises(steadyct.InputError, match="edited"):
        restore(a_chest.image + 1, **saved)
