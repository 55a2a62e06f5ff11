"""The local cluster's pool of Python workers: `python worker_pool.py PORT`.

Beam's own pool serves one task manager. It listens on every interface, and tells workers apart
by an id that each task manager counts from 1, so that one would stop the workers of another.
"""

import multiprocessing
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
from apache_beam.portability.api import (
    beam_fn_api_pb2 as messages,
    beam_fn_api_pb2_grpc as services,
)
from apache_beam.runners.worker.sdk_worker import SdkHarness

# Flink asks for new workers at every stage of a job. Forking saves each the slow imports.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["apache_beam.runners.worker.sdk_worker", "tensorflow"])


def work(control_address: str, worker_id: str) -> None:
    SdkHarness(control_address, worker_id=worker_id).run()


class WorkerPool(services.BeamFnExternalWorkerPoolServicer):
    def StartWorker(  # noqa: N802
        self, request: messages.StartWorkerRequest, context: grpc.ServicerContext
    ) -> messages.StartWorkerResponse:
        arguments = (request.control_endpoint.url, request.worker_id)
        PROCESSES.Process(target=work, args=arguments, daemon=True).start()
        return messages.StartWorkerResponse()

    def StopWorker(  # noqa: N802
        self, request: messages.StopWorkerRequest, context: grpc.ServicerContext
    ) -> messages.StopWorkerResponse:
        # A worker ends by itself when its task manager hangs up.
        return messages.StopWorkerResponse()


def serve(port: int) -> None:
    # An orderly exit also ends the workers.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    server = grpc.server(ThreadPoolExecutor(1))
    services.add_BeamFnExternalWorkerPoolServicer_to_server(WorkerPool(), server)
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    serve(int(sys.argv[1]))
