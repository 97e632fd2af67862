"""Prints a Perfetto trace as JSON, through Perfetto's own protobuf definitions."""

import sys
from pathlib import Path

from google.protobuf.json_format import MessageToJson
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

trace = Trace.FromString(Path(sys.argv[1]).read_bytes())
size = trace.ByteSize()
trace.DiscardUnknownFields()
if trace.ByteSize() != size:
    sys.exit("the trace has fields that Perfetto does not define")
print(MessageToJson(trace, preserving_proto_field_name=True))
