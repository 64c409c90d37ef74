"""Adversarial variants of examples."""

from deconfound.perturb.perturbation import Skipped
from deconfound.perturb.registry import PERTURBATIONS, as_variants, check_perturbations, perturb

__all__ = ["PERTURBATIONS", "Skipped", "as_variants", "check_perturbations", "perturb"]
