import re

import ridgelight


def test_write_report_default_has_rates_and_no_biometric_images(evaluation, tmp_path):
    evaluation.write_report(tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text("utf-8")
    assert (html.count("image/svg"), html.count("image/png")) == (3, 0)
    for expected in ("95.12%", ridgelight.__version__, "shift = (7, 7)", "visit-2/flat.npy"):
        assert expected in html


def test_write_report_worst_probes_are_embedded_with_escaped_names(evaluation, tmp_path):
    evaluation.write_report(tmp_path / "report.html", worst_probe_count=2)
    html = (tmp_path / "report.html").read_text("utf-8")
    assert set(re.findall(r'(?:src|href)="(.{5})', html)) == {"data:"}
    assert html.count("image/png") == 12
    assert "&lt;img src=x&gt;/visit-2/mislabeled.npy<br>probe, not at rank 1" in html
    assert "<img src=x>" not in html
