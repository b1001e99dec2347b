"""Renew the docs' pictures. After `make demo`: `python -m scripts.report_pictures demo/out`."""

import sys
from pathlib import Path

from tests.browser import open_page, pictures_load

IMAGES = Path(__file__).parents[1] / "docs/images"


def main(out: Path) -> None:
    with open_page((out.resolve() / "report/index.html").as_uri(), 1280, 962) as (page, _):

        def save(name: str) -> None:
            page.mouse.move(0, 0)
            assert all(pictures_load(page))
            page.wait_for_timeout(1000)
            page.screenshot(path=IMAGES / name)

        save("report.png")
        page.set_viewport_size({"width": 1100, "height": 700})
        page.click(".shot[data-tone=refer] a")
        page.keyboard.press("m")
        save("viewer.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
