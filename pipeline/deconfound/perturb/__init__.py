"""Adversarial variants of examples."""

from deconfound.perturb.perturbation import Perturbation, Skipped, Writer
from deconfound.perturb.registry import PERTURBATIONS, check_perturbations, perturb

__all__ = ["PERTURBATIONS", "Perturbation", "Skipped", "Writer", "check_perturbations", "perturb"]
