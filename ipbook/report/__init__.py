"""Measuring a task: curves of accuracy against questions, intervals, comparisons and saving."""

from ipbook.report.comparison import Comparison, compare
from ipbook.report.curves import Estimate
from ipbook.report.report import Report, load_report
from ipbook.report.summary import summarise

__all__ = ["Comparison", "Estimate", "Report", "compare", "load_report", "summarise"]
