"""OTLP/HTTP's routes. Every answer has the request's own content type."""

from collections.abc import Callable
from functools import cache

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from werkzeug import Request, Response

from tensortriage_collector.ingest.keys import Unauthorized
from tensortriage_collector.ingest.pipeline import Ingest
from tensortriage_collector.protocols.otlp import MAX_EVENTS, read_records
from tensortriage_collector.protocols.otlp_records import MAX_RECORD_BYTES, Signal, json_records, protobuf_records
from tensortriage_collector.protocols.payloads import MIB, Unsupported
from tensortriage_collector.web.bodies import decoded

JSON = "application/json"
PROTOBUF = "application/x-protobuf"

_RPC_CODES = {400: 3, 401: 16, 405: 12, 413: 8, 415: 3, 429: 8, 503: 14}  # google.rpc.Code, by HTTP status
_PARTLY_KEPT = (
    f"Some exceptions were not kept. A request may hold {MAX_EVENTS}, each of up to {MAX_RECORD_BYTES // MIB} MiB, "
    "and a project has a quota of new groups."
)


def take(ingest: Ingest, request: Request, signal: Signal | None) -> Callable[[], Response]:
    """`signal` is None for metrics, which are accepted and never read."""
    if request.authorization is None or request.authorization.type != "bearer" or not request.authorization.token:
        raise Unauthorized("Send the project's key as `Authorization: Bearer KEY`.")
    project = ingest.keys.project(request.authorization.token)
    if request.mimetype not in (JSON, PROTOBUF):
        raise Unsupported(f"Content-Type must be {PROTOBUF} or {JSON}.")
    if signal is None:
        return lambda: _response(request, ExportLogsServiceResponse())  # every signal has the same empty answer
    address = request.remote_addr or ""
    ingest.check_client(project, address)
    records = json_records if request.mimetype == JSON else protobuf_records
    marks = cache(lambda: ingest.keys.marks(project))
    batch = decoded(request, lambda data: read_records(records(data, signal) if data else (), marks))
    commit = ingest.queue_batch(project, batch, address)
    return lambda: _response(request, _answer(signal, batch.rejected + len(batch.events) - len(commit())))


def refusal(request: Request, status: int, message: str) -> Response:
    if status == 500:
        status = 503  # exporters retry only 429, 502, 503 and 504, and would drop the batch
    return _response(request, Status(code=_RPC_CODES[status], message=message), status)


def _answer(signal: Signal, rejected: int) -> Message:
    answer = ExportTraceServiceResponse() if signal == "traces" else ExportLogsServiceResponse()
    if rejected:
        setattr(answer.partial_success, "rejected_spans" if signal == "traces" else "rejected_log_records", rejected)
        answer.partial_success.error_message = _PARTLY_KEPT
    return answer


def _response(request: Request, message: Message, status: int = 200) -> Response:
    if request.mimetype == JSON:
        return Response(MessageToJson(message, indent=None), status, content_type=JSON)
    return Response(message.SerializeToString(), status, content_type=PROTOBUF)
