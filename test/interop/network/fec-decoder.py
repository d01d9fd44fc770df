"""Puts datagrams through GStreamer's SMPTE 2022-1 decoder, and prints those that come out, in hexadecimal.

Each line of stdin is a flow (0 for the stream, 1 for columns, 2 for rows) and a datagram in hexadecimal.
"""
import sys

import gi

gi.require_version("Gst", "1.0")
from gi.repository import Gst

Gst.init(None)
decoder = Gst.ElementFactory.make("rtpst2022-1-fecdec")


def show(_pad, _parent, buffer):
    print(buffer.extract_dup(0, buffer.get_size()).hex())
    return Gst.FlowReturn.OK


out = Gst.Pad.new("out", Gst.PadDirection.SINK)
out.set_chain_function_full(show)
out.set_active(True)
decoder.get_static_pad("src").link(out)
inputs = [decoder.get_static_pad("sink"), *(decoder.request_pad_simple("fec_%u") for _ in range(2))]
decoder.set_state(Gst.State.PLAYING)

segment = Gst.Segment()
segment.init(Gst.Format.TIME)
for pad in inputs:
    pad.send_event(Gst.Event.new_stream_start(pad.name))
    pad.send_event(Gst.Event.new_caps(Gst.Caps.from_string("application/x-rtp")))
    pad.send_event(Gst.Event.new_segment(segment))

for number, line in enumerate(sys.stdin):
    flow, datagram = line.split()
    buffer = Gst.Buffer.new_wrapped(bytes.fromhex(datagram))
    buffer.pts = buffer.dts = number * Gst.MSECOND
    inputs[int(flow)].chain(buffer)
decoder.set_state(Gst.State.NULL)
