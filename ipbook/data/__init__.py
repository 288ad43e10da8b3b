"""Benchmarks, nuisances, scenes, and your own files."""

from ipbook.data.benchmarks import Dataset, load_dataset
from ipbook.data.images import read_images
from ipbook.data.sources import load
from ipbook.data.synthetic import compose_scenes, flip_pixels, translate
from ipbook.data.tables import read_table

__all__ = [
    "Dataset",
    "compose_scenes",
    "flip_pixels",
    "load",
    "load_dataset",
    "read_images",
    "read_table",
    "translate",
]
