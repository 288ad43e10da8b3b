"""Tasks whose distribution is known: entropy and codes, trees, exact search and greedy pursuit."""

from ipbook.finite import gallery
from ipbook.finite.exact import Complexity, exact_complexity
from ipbook.finite.greedy import GreedyRun, greedy_pursuit
from ipbook.finite.information import entropy, huffman, huffman_length, mutual_information
from ipbook.finite.task import FiniteTask, InsufficientQueries, joint_task
from ipbook.finite.tolerance import distance
from ipbook.finite.tree import Tree

__all__ = [
    "Complexity",
    "FiniteTask",
    "GreedyRun",
    "InsufficientQueries",
    "Tree",
    "distance",
    "entropy",
    "exact_complexity",
    "gallery",
    "greedy_pursuit",
    "huffman",
    "huffman_length",
    "joint_task",
    "mutual_information",
]
