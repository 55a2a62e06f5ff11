"""A stand-in for the Dataflow service on loopback, which can run the graph that was staged."""

import json

from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms.environments import EmbeddedPythonEnvironment

from seqbeam.transforms.storage.schemes import storage_for
from tests.object_stores import Answer, LoopbackServer

PENDING, DONE, FAILED = "JOB_STATE_PENDING", "JOB_STATE_DONE", "JOB_STATE_FAILED"


class DataflowService(LoopbackServer):
    """A job stays pending until `run`, which the first question about its state also calls."""

    def __init__(self):
        super().__init__(self._answer)
        self.jobs = []
        self.refusal = None
        self.errors = []
        self.messages = []  # Pairs of an importance and a text.

    @property
    def flags(self):
        # Beam speaks HTTP, and not gRPC over TLS, only to the name `localhost`.
        return [f"--dataflow_endpoint=http://localhost:{self.server_port}", "--no_auth"]

    @property
    def submissions(self):
        return [call for call in self.calls if call.method == "POST"]

    def run(self, job):
        try:
            run_graph(job)
        except Exception as error:
            self.errors.append(str(error))
            job["currentState"] = FAILED
        else:
            job["currentState"] = DONE

    def _answer(self, call):
        if refusal := self.refusal and self.refusal(call):
            status, message = refusal
            return json_answer({"error": {"code": status, "message": message}}, status)
        if call.method == "POST":
            job = json.loads(call.body) | {"id": f"job-{len(self.jobs)}", "currentState": PENDING}
            self.jobs.append(job)
            return json_answer(job)
        subject = call.url.partition("?")[0].rpartition("/")[2]
        if subject == "jobs":
            return json_answer({"jobs": [j for j in self.jobs if j["currentState"] == PENDING]})
        if subject == "messages":
            told = [*self.messages, *(("ERROR", error) for error in self.errors)]
            return json_answer({"jobMessages": [_message(*pair) for pair in told]})
        (job,) = [job for job in self.jobs if job["id"] == subject]
        if job["currentState"] == PENDING:
            self.run(job)
        return json_answer(job)


def _message(importance, text):
    level = f"JOB_MESSAGE_{importance}"
    return {"time": "2026-01-01T00:00:00Z", "messageImportance": level, "messageText": text}


def sdk_options(job):
    return job["environment"]["sdkPipelineOptions"]["options"]


def staged_graph(job):
    path = sdk_options(job)["pipelineUrl"]
    return beam_runner_api_pb2.Pipeline.FromString(storage_for(path).read(path))


def run_graph(job):
    """The staged graph as it is, but with its workers in this process and not in containers."""
    graph = staged_graph(job)
    for environment in graph.components.environments.values():
        environment.CopyFrom(EmbeddedPythonEnvironment.default().to_runner_api(None))
    FnApiRunner().run_via_runner_api(graph, PipelineOptions([])).wait_until_finish()


def json_answer(fields, status=200):
    return Answer(status, json.dumps(fields).encode(), (("content-type", "application/json"),))
