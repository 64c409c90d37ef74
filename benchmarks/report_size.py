"""The report's size, and the time to build and open it, for two SYNTHETIC runs with the paper's trace sizes.

python -m benchmarks.report_size
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from deconfound.report.publish import publish
from tests.runs import families, number, write_run

CHAIN = (
    "The review says that the battery lasts all day, which is praise for it, whatever it says of the rest. "
)
SAID = {"text": "The answer is yes.", "cut_off": False, "answer": "yes"}
CLUSTERS = [
    {"centre": i, "members": [i], "weight": 0.1, "demonstrations": ["a", "b", "c"], "generations": [SAID] * 5}
    | {"votes": [{"answer": "yes", "weight": 1.0}]}
    for i in range(10)
]
TRACES = {
    "cot": {"generations": [SAID | {"text": CHAIN}]},
    "causal": {"chains": [f"{CHAIN}{i}" for i in range(50)], "clusters": CLUSTERS},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--examples", type=int, nargs="+", default=[10_000, 100_000])
    methods = {
        "cot": lambda e: "no" if (number(e) + len(e.variant)) % 4 == 0 else "yes",
        "causal": lambda e: "no" if (number(e) + len(e.variant)) % 5 == 0 else "yes",
    }
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for count in parser.parse_args().examples:
            folder = write_run(
                Path(scratch, str(count)), families(count // 2), methods, trace=lambda e, m: TRACES[m]
            )
            began = time.monotonic()
            publish(folder)
            built = time.monotonic()
            page.goto(Path(folder.report.path).as_uri())
            opened = time.monotonic()
            page.fill("#search", "row 1")
            print(
                f"{count:,} examples: {len(folder.report.read()) / 1e6:.1f} MB,",
                f"built in {built - began:.1f} s, opened in {opened - built:.2f} s,",
                f"searched in {time.monotonic() - opened:.2f} s",
            )


if __name__ == "__main__":
    main()
