import base64
import json
import shutil
import sys

import cv2
import numpy as np
import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

import edgekit
from edgekit.cli import main
from edgekit.graph.session import Session
from edgekit.metrics import score
from edgekit.reporting import charts
from edgekit.reporting.worst import save_worst_images
from tests.projects import project, save, solid
from tests.tiny import CLASSES, compile_tiny, edit_manifest, write_segmenter

METER = "import time\nwhile True: print(5 + time.time() % 1, flush=True); time.sleep(0.02)"


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    bundle = compile_tiny(folder, precision="w4a4")
    (folder / "meter.py").write_text(METER)
    meter = f"{sys.executable} {folder}/meter.py"
    edgekit.bench(bundle, duration=0.4, period=0.02, streams=1, meter=meter, val=folder / "data/images")
    return bundle


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


def opened(browser, path):
    """The page, once it has loaded with no message, no dialog and no request but its own."""
    page, events = browser.new_page(), []
    for event in ("console", "pageerror", "dialog", "request"):
        page.on(event, lambda happened: events.append(getattr(happened, "url", happened)))
    page.goto(path.as_uri())
    assert events == [path.as_uri()]
    return page


def variant(bundle, folder, milliseconds, points, **changes):
    def change(manifest):
        manifest["figures"]["latency_ms"] = {"origin": "estimated", "before": 9.0, "after": milliseconds}
        manifest["figures"]["accuracy"]["compressed"]["value"] = points
        for section, values in changes.items():
            manifest[section].update(values)

    edit_manifest(shutil.copytree(bundle, folder, ignore=shutil.ignore_patterns("results")), change)
    return folder


def test_the_page_loads_nothing_and_names_stay_text(browser, measured):
    page = opened(browser, edgekit.report(measured).html)
    assert page.locator("script").count() == 0
    for name in (CLASSES[0], "<b>first</b>"):
        assert page.get_by_role("rowheader", name=name, exact=True).is_visible()
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [24] * 12


def test_a_screen_reader_finds_the_verdict_first_and_words_for_every_picture(browser, measured):
    page = opened(browser, edgekit.report(measured).html)
    headings = page.get_by_role("heading").all_inner_texts()
    assert headings[:5] == ["tiny.onnx for cpu", "Passed", "Layers", "Classes", "The images that lost most"]
    assert page.locator("img:not([alt]), svg:not([aria-label]), table:not(:has(caption))").count() == 0
    for chart in ("Frame latency", "Power over time, by the meter"):
        assert page.get_by_role("img", name=f"Chart: {chart}").is_visible()
    accuracy = json.loads((measured / "manifest.json").read_text())["figures"]["accuracy"]
    cells = page.get_by_role("row", name="mIoU on 6 images").get_by_role("cell").all_inner_texts()
    assert cells[:2] == [f"{accuracy[side]['value']:.2f}" for side in ("float", "compressed")]
    assert cells[3] == "simulated"
    assert "measured on" in page.get_by_role("row", name="Energy a frame").inner_text()


def test_only_a_rival_on_the_same_target_and_data_beats_a_bundle(browser, measured, tmp_path):
    bundles = [
        variant(measured, tmp_path / "quick", 1.0, 80.0),
        variant(measured, tmp_path / "exact", 3.0, 90.0),
        variant(measured, tmp_path / "beaten", 3.0, 85.0),
        variant(measured, tmp_path / "board", 5.0, 70.0, target={"name": "<i>board</i>"}),
        variant(measured, tmp_path / "harder", 5.0, 70.0, data={"val": "elsewhere"}),
    ]
    result = edgekit.report(bundles, output=tmp_path)
    assert [entry["pareto"] for entry in result.to_json()["bundles"]] == [True, True, False, True, True]
    assert "| `quick` | Passed | 1 ms estimated | 80.00 mIoU simulated |" in result.markdown
    plot = opened(browser, result.html).get_by_role("img", name="mIoU against latency").first
    quick, exact, beaten, _ = (dot.bounding_box() for dot in plot.locator("circle").all())
    assert quick["x"] < exact["x"] == beaten["x"] and exact["y"] < beaten["y"] < quick["y"]
    assert plot.locator("circle.filled").count() == 3


def test_markdown_is_appended_and_keeps_names_as_text(measured, tmp_path):
    bundle = variant(measured, tmp_path / "b", 3.0, 90.0, source={"path": "a`<img src=x>|.onnx"})
    gate = {"name": "collapse", "passed": False, "detail": "output '<script>[a](b)\n# _c_' fell"}
    edit_manifest(bundle, lambda manifest: manifest.update(gates=[gate]))
    (tmp_path / "summary.md").write_text("earlier\n")
    assert main(["report", str(bundle), "--markdown", f"{tmp_path}/summary.md"]) == 0
    html = MarkdownIt().enable("table").render((tmp_path / "summary.md").read_text())
    assert html.startswith("<p>earlier</p>\n<h2>Missed a gate") and "<img" not in html
    assert "'&lt;script&gt;[a](b) # _c_' fell" in html
    assert "<td>3.00x faster</td>\n<td>estimated</td>" in html


def test_without_labels_accuracy_is_not_measured(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("calib.npy", np.random.default_rng(0).normal(size=(8, 3, 16, 24)).astype(np.float32))
    bundle = edgekit.compile(write_segmenter(tmp_path / "tiny.onnx"), calib="calib.npy").bundle
    markdown = edgekit.report(bundle).markdown
    assert "| Accuracy |  |  |  | not measured: no labelled data was given |" in markdown
    assert "| SQNR of " in markdown


def test_another_file_is_not_replaced(measured, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    assert main(["report", str(measured), "-o", f"{tmp_path}/index.html"]) == 2
    assert (tmp_path / "index.html").read_text() == "mine"


def test_a_stall_is_named_and_does_not_squeeze_the_histogram():
    chart = charts.histogram([2.0] * 600 + [3.0] * 399 + [500.0])
    assert [height for *_, height in chart.series[0].bars if height] == [600, 399]
    assert "The slowest 1, up to 500 ms" in chart.description and chart.x.ticks[-1] == pytest.approx(3)


def test_the_image_that_lost_most_comes_first(tmp_path):
    for index in range(3):
        save(tmp_path / f"val/{index}/only.png", solid(index))
    labelled = project(tmp_path, "classify", val="val").val

    def exact(feed):
        return [feed["image"].mean((2, 3))]

    def blind_to_green(feed):
        return [exact(feed)[0] * [1, 0, 1]]

    save_worst_images(tmp_path, labelled, *((run, score(run, labelled)) for run in (exact, blind_to_green)))
    worst = json.loads((tmp_path / "worst-images.json").read_text())[0]
    assert worst["name"] == "1/only.png" and [panel.get("score") for panel in worst["panels"]] == [
        None,
        100,
        0,
    ]
    label = cv2.imdecode(np.frombuffer(base64.b64decode(worst["panels"][0]["jpeg"]), np.uint8), 1)
    assert label.mean((0, 1)).argmax() == 1


@pytest.mark.parametrize(
    ("task", "caption"),
    [("detect", "class 1 100%"), ("depth", "depth 2.0 to 2.0"), ("regress", "[1. 2. 3.]")],
)
def test_each_tasks_label_is_drawn(task, caption, tmp_path):
    save(tmp_path / "images/a.png", solid(0))
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels.csv").write_text("image,x,y,z\na.png,1,2,3\n")
    if task == "detect":
        (tmp_path / "labels/a.txt").write_text("1 0.25 0.25 0.5 0.5\n")
    else:
        np.save(tmp_path / "labels/a.npy", np.full((16, 24), 2.0, np.float32))
    opened_project = project(tmp_path, task, val="images")
    run = Session(opened_project.model)
    scored = run, score(run, opened_project.val)
    save_worst_images(tmp_path, opened_project.val, scored, scored)
    label, before, after = json.loads((tmp_path / "worst-images.json").read_text())[0]["panels"]
    assert label["caption"].startswith(caption) and before["jpeg"] == after["jpeg"]
