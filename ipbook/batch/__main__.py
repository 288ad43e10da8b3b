"""Run a grid of notebooks on Dask, leaving one record for each run.

Exit status: 0 if every run has an up-to-date record, 1 if any run failed, 2 if the sweep could
not start, and 130 if it was interrupted. The same command then carries on from where it stopped.

To measure one task instead, give `measure` and then papermill's own arguments:
python -m ipbook.batch measure out.ipynb -p data my.csv -p target class
"""

import argparse
import signal
import sys
import textwrap
from collections import Counter
from pathlib import Path

from ipbook.batch.grid import MEASURE, Job, plan, read_grid
from ipbook.batch.records import check_writable, read_record

try:
    from papermill.cli import papermill

    from ipbook.batch.execute import Outcome
except ModuleNotFoundError as missing:
    sys.exit(f"Batch runs need the package's `batch` extra ({missing}).")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m ipbook.batch", description=__doc__)
    parser.add_argument("grid", type=Path, help="the grid's YAML file")
    cluster = parser.add_mutually_exclusive_group()
    cluster.add_argument("--scheduler", help="the address of a running Dask scheduler")
    cluster.add_argument(
        "--workers", type=_count, help="runs at a time here (default: one a GPU, or one a core)"
    )
    parser.add_argument(
        "--threads", type=_count, help="threads for each run (default: its share of the cores)"
    )
    parser.add_argument("--dry-run", action="store_true", help="list the runs, and make none")
    return parser


def _summarise(jobs: list[Job], outcomes: dict[str, Outcome], folder: Path) -> None:
    width = max(len("run"), *(len(job.name) for job in jobs))
    print(f"\n{'run':{width}}  status      minutes")
    tally: Counter[str] = Counter()
    for job in jobs:
        outcome = outcomes.get(job.name, Outcome("unfinished"))
        tally[outcome.status] += 1
        record, notebook = folder / f"{job.name}.json", folder / "outputs" / f"{job.name}.ipynb"
        finished = outcome.status in ("done", "skipped")
        minutes = f"{read_record(record).minutes:7.2f}" if finished else ""
        print(f"{job.name:{width}}  {outcome.status:10}  {minutes}".rstrip())
        if outcome.status == "failed":
            print(textwrap.indent(outcome.error.strip(), "    "))
            if notebook.exists():
                print(f"    See {notebook}.")
            if record.exists():
                print(f"    {record} is left from an earlier run, and is out of date.")
    print(f"\n{', '.join(f'{n} {status}' for status, n in tally.items())}. Records: {folder}")
    names = {job.name for job in jobs}
    if others := sorted(p.name for p in folder.glob("[!.]*.json") if p.stem not in names):
        print(f"Also there, but not in this grid: {' '.join(others)}")


def main(arguments: list[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options = _parser().parse_args(arguments)
    outcomes: dict[str, Outcome] = {}
    jobs: list[Job] = []
    try:
        from ipbook.batch.sweep import connect, sweep

        jobs, folder = read_grid(options.grid)
        jobs = plan(jobs, folder)
        if options.dry_run:
            for job in jobs:
                print("skip" if job.up_to_date() else "run ", job.name)
            return 0
        check_writable(folder)
        with connect(options.scheduler, options.workers, len(jobs)) as client:
            if not client.nthreads():
                print("The scheduler has no workers yet. Waiting for one.", flush=True)
            for job, outcome in sweep(client, jobs, folder, options.threads):
                outcomes[job.name] = outcome
                print(f"[{len(outcomes)}/{len(jobs)}] {job.name} {outcome.status}", flush=True)
    except ModuleNotFoundError as missing:
        print(f"Sweeps need the package's `cluster` extra ({missing}).", file=sys.stderr)
        return 2
    except ValueError as error:
        print(error, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        if jobs:
            _summarise(jobs, outcomes, folder)
        print("Interrupted. Run the same command to carry on.", file=sys.stderr)
        return 130
    _summarise(jobs, outcomes, folder)
    return int(any(outcome.status == "failed" for outcome in outcomes.values()))


if __name__ == "__main__":
    if sys.argv[1:2] == ["measure"]:
        papermill([str(MEASURE), *sys.argv[2:]])  # which exits
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main())
