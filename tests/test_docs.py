import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_operator_page_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "operator_page.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run scripts/operator_page.py"


def test_the_readme_links_every_page_and_no_link_is_dead():
    pages = set((ROOT / "docs").glob("*.md"))

    def links(page):
        return {
            page.parent / link for link in re.findall(r"\]\(([\w/-]+\.md)", page.read_text(encoding="utf-8"))
        }

    assert links(ROOT / "README.md") == pages
    assert set().union(*map(links, pages)) <= pages
