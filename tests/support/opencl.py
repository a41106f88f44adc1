"""OpenCL devices that are not at hand, and running their programs on the one that is."""

from tosmith.engines import opencl
from tosmith.engines.choosing import Chooser
from tosmith.engines.opencl.device import Device
from tosmith.engines.opencl.runner import DeviceRunner
from tosmith.engines.settings import Settings

MALI = Device("Mali-G57 MC2", "ARM", compute_units=2, max_group_size=512, has_fp16=True)
ADRENO = Device("QUALCOMM Adreno(TM) 640", "QUALCOMM", compute_units=2, max_group_size=1024, has_fp16=True)


def program_for(graph, device, chooser=None, **choices):
    return opencl.program_for(graph, device, Settings("opencl", **choices), chooser or Chooser())


def runner_for(graph, device=None, chooser=None, **choices):
    at_hand, context = opencl.open_device(None)
    return DeviceRunner(program_for(graph, device or at_hand, chooser, **choices), context)
