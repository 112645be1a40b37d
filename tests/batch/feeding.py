"""Feeding jobs to `batch` and reading its results."""

import json

MEASURED = {"duration_s", "program_s", "cpu_s", "peak_memory_bytes", "warm", "reused"}


def lines(jobs):
    return "".join(json.dumps(job) + "\n" for job in jobs)


def parse(text):
    return [json.loads(line) for line in text.split("\n") if line]


def run_jobs(cli, jobs, *flags):
    """Return the results of jobs that have no ids, in the jobs' order."""
    done = cli("batch", "-", *flags, input=lines(jobs))
    results = sorted(parse(done.stdout), key=lambda result: result["id"])
    assert len(results) == len(jobs), done.stderr
    return results


def run_job(cli, job, *flags):
    return run_jobs(cli, [job], *flags)[0]


def without_measurements(result):
    return {key: value for key, value in result.items() if key not in MEASURED}
