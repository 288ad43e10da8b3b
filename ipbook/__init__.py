"""How many questions does this task take? The package behind the book *Counting Questions*.

Names load on first use, so importing the package is quick and the theory never loads torch.
"""

from importlib import import_module
from typing import Any

from ipbook.progress import interruptible

__version__ = "0.1.0"

_HOMES = {
    "ipbook.data": ["load_dataset", "read_images", "read_table"],
    "ipbook.queries": ["Columns", "Concepts", "HalfSpaces", "Patches", "Similarity", "Words"],
    "ipbook.models.auto": ["Auto"],
    "ipbook.models.network": ["MaskedNetwork"],
    "ipbook.models.exemplars": ["Exemplars"],
    "ipbook.models.word_counts": ["WordCounts"],
    "ipbook.models.vae": ["VAEFlow"],
    "ipbook.pursuit.estimator": ["InformationPursuit"],
    "ipbook.pursuit.saving": ["load_pursuit"],
    "ipbook.pursuit.rules": ["Budget", "Confidence", "ErrorCost", "Information", "Risk"],
    "ipbook.report": ["compare", "load_report"],
    "ipbook.measuring": ["measure"],
    "ipbook.finite": ["FiniteTask", "InsufficientQueries", "exact_complexity"],
}
_SUBPACKAGES = ["batch", "data", "finite", "mass", "show"]

__all__ = [name for names in _HOMES.values() for name in names]


@interruptible
def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"ipbook.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home), name)
    raise AttributeError(f"module 'ipbook' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES]
