"""Adversarial variants of examples."""

from deconfound.perturb.perturbation import Perturbation, Skipped, Writer
from deconfound.perturb.registry import PERTURBATIONS, as_variants, check_perturbations, perturb

__all__ = [
    "PERTURBATIONS",
    "Perturbation",
    "Skipped",
    "Writer",
    "as_variants",
    "check_perturbations",
    "perturb",
]
