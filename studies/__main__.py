"""Run studies of ADCE. Each ends in a table and a figure, and the same command resumes it."""

import argparse
import sys
from pathlib import Path

from deconfound.errors import DeconfoundError, Incomplete
from studies import models, synthetic, tuned
from studies.lab import Lab

STUDIES = {
    "interventions": models.interventions,
    "across-models": models.across_models,
    "deep-against-surface": models.deep_against_surface,
    "spurious-correlation": tuned.spurious_correlation,
    "post-training": tuned.post_training,
    "noisy-data": tuned.noisy_data,
    "synthetic": synthetic.synthetic,
}
SMOL = [f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B")]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m studies", description=__doc__)
    option = parser.add_argument
    option("studies", nargs="+", choices=STUDIES, metavar="STUDY", help=", ".join(STUDIES))
    option(
        "--out", type=Path, default=Path("runs/studies"), help="for tables, figures, runs and tuned models"
    )
    option("--models", nargs="+", default=SMOL, help="studies of one model take the first")
    option(
        "--tasks", nargs="+", default=["multiplication", "analytic-entailment"], help="in jobs/comprehension"
    )
    option("--method", default="icl", help="for untuned models. The paper's zero-shot needs larger ones")
    option("--limit", type=int, default=70, help="originals in each job (default: 70)")
    option("--tuning-rows", type=int, default=256, help="for each tuned model (default: 256)")
    option("--levels", type=int, default=3, choices=range(2, 8), help="points in each sweep (default: 3)")
    option("--workers", type=int, default=1, help="Ray Train workers (default: 1)")
    option("--set", action="append", default=[], dest="overrides", metavar="KEY=VALUE", help="for every job")
    arguments = vars(parser.parse_args(argv))
    names = arguments.pop("studies")
    try:
        with Lab(**arguments) as lab:
            for name in names:
                STUDIES[name](lab).publish(lab.out / name)
    except DeconfoundError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        print("Interrupted. The same command continues.", file=sys.stderr)
        sys.exit(Incomplete.exit_status)


if __name__ == "__main__":
    main()
