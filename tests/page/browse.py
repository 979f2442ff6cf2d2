"""Uses the pages of CUBE_DUMP in Chromium. Arguments: cube-paged, and Chromium."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright

SOURCE = Path(__file__).with_name("kernel.cpp").read_text().splitlines()
# What the root and the floor become.
TARGETS = {
    "sm_90a": ("sqrt.rn.f32", "cvt.rmi"),
    "spirv": ("Sqrt", "Floor"),
    "x86-64-v3": ("vsqrtps", "vroundps"),
    "aarch64": ("fsqrt", "frintm"),
}


def lit(page: Page, pane: str) -> str:
    return "\n".join(page.locator(f"#{pane} .lit").all_text_contents())


def check(page: Page, target: str) -> None:
    root, floor = TARGETS[target]
    expect(page.locator("h1")).to_have_text("marked<f32>")
    expect(page.locator("dl")).to_contain_text(f"Target{target}")
    expect(page.locator("dl")).to_contain_text("Shared memory256 bytes")
    expect(page.locator("dl")).to_contain_text("spills", ignore_case=True)
    assert page.locator("#source p").all_text_contents() == SOURCE
    assert page.locator("img, b").count() == 0

    page.locator("#source p", has_text="sqrt(").click()
    assert "math.sqrt" in lit(page, "stage") and "math.floor" not in lit(page, "stage")
    assert root in lit(page, "code")
    expect(page.locator("#code p", has_text=floor).last).not_to_have_class("lit")
    for button in page.locator("nav button:enabled").all():
        button.click()
        assert float(button.locator("span").inner_text()) >= 0
        assert lit(page, "stage"), button.inner_text()
    assert page.locator("nav button").count() > 15

    page.locator("#code p[data-at]", has_text=floor).last.click()
    expect(page.locator("#source .lit")).to_have_attribute("data-line", "900")
    assert "not found in <b>gone" in lit(page, "source")
    assert root not in lit(page, "code")


def main() -> None:
    program, chromium = sys.argv[1:]
    targets = [name for name in TARGETS if os.uname().machine == "x86_64" or "x86" not in name]
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        settings = os.environ | {"CUBE_DUMP": folder}
        subprocess.run([program, *targets], env=settings, check=True, stdout=subprocess.DEVNULL)
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        problems: list[str] = []
        requests: list[str] = []
        page.on("pageerror", lambda error: problems.append(error.message))
        page.on("request", lambda request: requests.append(request.url))
        for target in targets:
            path = next(Path(folder).glob(f"marked_f32_kernel-{target}-*/index.html"))
            page.goto(path.as_uri())
            check(page, target)
        assert not problems and len(requests) == len(targets), (problems, requests)


if __name__ == "__main__":
    main()
