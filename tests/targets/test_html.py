import itertools
import os
import random
import re
import shutil

import numpy as np
import pytest
from onnx import helper
from support.onnx_models import make_model

from tosmith.targets import check
from tosmith.targets.html import write_page
from tosmith.targets.html.layout import lay_out
from tosmith.targets.partitioner import partition

NAMES = [
    "</script><script>document.title = 'run'</script>",
    "<b>\"bold\" & 'quoted'</b> <!--",
    "$report ${style} \\u003c 层 😀",
    "plain",
]
CONTROLS = ["a\nb\0c\u2028", "<img src=x onerror=\"document.title='run'\">", "]]></svg>\\", "=1+1"]
BROWSER_FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--window-size=1400,1000",
]  # fmt: skip


def chain_page(folder, names):
    """Every fourth layer, from the second on, is one that the target leaves to the host."""
    nodes = [
        helper.make_node("Sin" if k % 4 == 1 else "Relu", [f"t{k}"], [f"t{k + 1}"], name=name)
        for k, name in enumerate(names)
    ]
    model = make_model(nodes, {"t0": np.zeros((1, 2, 4, 4), np.float32)}, [f"t{len(names)}"], opset=11)
    write_page(check(model, "tidl-9.0-am62a"), folder / "page.html", names[0])
    return folder / "page.html"


def test_no_edge_runs_through_a_node_and_parts_keep_their_own_rows():
    for seed in range(30):
        rng = random.Random(seed)
        successors = [[later for later in range(node + 1, 60) if rng.random() < 0.04] for node in range(60)]
        parts = partition(successors, [rng.random() < 0.8 for _ in successors], [0] * 60).parts
        layout = lay_out(successors, [part.nodes for part in parts])
        taken = []
        for node, readers in enumerate(successors):
            row, ends = layout.rows[node], [layout.rows[reader] for reader in readers]
            assert all(end > row for end in ends)
            taken += [(each, layout.lanes[node]) for each in range(row, max(ends, default=row + 1))]
        assert len(taken) == len(set(taken))
        rows = [[layout.rows[node] for node in part.nodes] for part in parts]
        assert all(max(above) < min(below) for above, below in itertools.pairwise(rows))


def test_the_page_refers_to_nothing_else_and_names_add_no_markup(tmp_path):
    text = chain_page(tmp_path, NAMES).read_text("utf-8")
    assert not re.search(r"https?:|\b(src|href)=|url\(|@import", text)
    assert (text.count("</script>"), text.count("<b>"), text.count("<!--")) == (2, 0, 0)


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in BROWSER_FLAGS + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


@pytest.fixture
def find(browser, tmp_path):
    """Opens the page of NAMES, finds elements by CSS, and wants no error in the console."""
    browser.get(chain_page(tmp_path, NAMES).as_uri())
    yield lambda selector: browser.find_elements("css selector", selector)
    assert browser.get_log("browser") == []


def shown_names(find):
    return [cell.get_property("textContent") for cell in find("#rows tr:not([hidden]) td:first-child")]


@pytest.mark.toolchains
def test_names_stay_text(browser, find):
    assert shown_names(find) == NAMES
    assert browser.title == f"{NAMES[0]} on tidl-9.0-am62a"
    assert (len(find("script")), find("b")) == (2, [])


@pytest.mark.toolchains
def test_names_with_control_characters_stay_text(browser, find, tmp_path):
    browser.get(chain_page(tmp_path, CONTROLS).as_uri())
    assert shown_names(find) == CONTROLS
    find(".node.host")[0].click()
    assert CONTROLS[1] in find("#detail")[0].text
    assert (len(find(".node")), find("img")) == (4, [])


@pytest.mark.toolchains
def test_a_click_on_a_node_gives_its_reason_and_its_row(find):
    assert [len(find(kind)) for kind in (".node.accelerated", ".band.accelerator", ".band.host")] == [3, 2, 1]
    find("#search")[0].send_keys("plain")
    (node,) = find(".node.host")
    node.click()
    assert NAMES[1] in find("#detail")[0].text
    assert "Sin is not" in find("#detail")[0].text
    assert find("#rows tr.selected td")[0].text == NAMES[1]


@pytest.mark.toolchains
def test_the_table_is_searched_and_filtered(find):
    find("#search")[0].send_keys("RELU 层")
    assert (shown_names(find), len(find(".node.faded"))) == ([NAMES[2]], 3)
    find("#causes button")[0].click()
    assert shown_names(find) == [NAMES[1]]
    find("#cause option")[0].click()
    find("#kind option[value=accelerated]")[0].click()
    assert shown_names(find) == [NAMES[0], *NAMES[2:]]


@pytest.mark.toolchains
def test_the_graph_zooms_pans_and_fits_again(browser, find):
    from selenium.webdriver import ActionChains
    from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

    graph, node = find("#graph")[0], find(".node")[0]
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", graph)
    fitted = node.rect
    ActionChains(browser).drag_and_drop_by_offset(graph, 60, 0).perform()
    assert node.rect["x"] == pytest.approx(fitted["x"] + 60, abs=1)
    assert not find(".selected")
    ActionChains(browser).scroll_from_origin(ScrollOrigin.from_element(graph), 0, 200).pause(0.2).perform()
    assert node.rect["width"] < fitted["width"] * 0.9
    find("#fit")[0].click()
    assert node.rect == pytest.approx(fitted, abs=1)


@pytest.mark.toolchains
def test_three_thousand_layers_fit_the_view(browser, find, tmp_path):
    browser.get(chain_page(tmp_path, [f"layer{k}" for k in range(3000)]).as_uri())
    view, scene = find("#graph")[0].rect, find("#scene")[0].rect
    assert browser.execute_script("return document.querySelectorAll('.node').length") == 3000
    assert all(view[side] / 2 < scene[side] <= view[side] for side in ("width", "height"))
