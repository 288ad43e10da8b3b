"""Run notebooks: their checked parameters, and the records that they leave.

`python -m ipbook.batch grid.yml` runs a grid of them on Dask, and
`python -m ipbook.batch measure out.ipynb -p data my.csv` runs the one that is installed.
"""

from ipbook.batch.parameters import Parameters
from ipbook.batch.records import Record, Run, load_record, load_records

__all__ = ["Parameters", "Record", "Run", "load_record", "load_records"]
