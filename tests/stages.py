"""Runs a pass's stages with no runner, which would cost a second for each of hundreds of runs."""

from seqbeam.pipelines.runners.launch import Launcher


def in_order(job, stages, times=1):
    for stage in stages:
        for _ in range(times):
            for task in stage.tasks(job):
                for _ in range(times):
                    stage.run(job, task)


def use(monkeypatch, run_stages=in_order):
    monkeypatch.setattr(Launcher, "run", lambda _, job, stages, on_poll: run_stages(job, stages))
    monkeypatch.setattr(Launcher, "worker_cores", 2)
