"""Plays an RTSP title with GStreamer, maybe seeks once it flows, and writes the transport stream to stdout.

gst-launch-1.0 cannot seek, and now and then fails on the PAUSE that its own shutdown interrupts.
"""
import sys
import threading

import gi

gi.require_version("Gst", "1.0")
from gi.repository import Gst

url, protocol, *seek = sys.argv[1:]
Gst.init(None)
pipeline = Gst.parse_launch(
    f"rtspsrc location={url} protocols={protocol} ! rtpmp2tdepay ! identity name=tap ! fdsink sync=false"
)
flowing = threading.Event()
pipeline.get_by_name("tap").connect("handoff", lambda *_: flowing.set())
pipeline.set_state(Gst.State.PLAYING)
if not flowing.wait(30):
    sys.exit("Nothing came.")
pipeline.get_state(Gst.CLOCK_TIME_NONE)
if seek and not pipeline.seek_simple(Gst.Format.TIME, Gst.SeekFlags.FLUSH, int(seek[0]) * Gst.SECOND):
    sys.exit("The seek was refused.")
message = pipeline.get_bus().timed_pop_filtered(Gst.CLOCK_TIME_NONE, Gst.MessageType.EOS | Gst.MessageType.ERROR)
pipeline.set_state(Gst.State.NULL)
if message.type == Gst.MessageType.ERROR:
    sys.exit(str(message.parse_error()))
