"""Arm's ML SDK for Vulkan as a judge. Tests that use it are marked `toolchains`."""

import json
import os
import subprocess
from importlib import metadata
from pathlib import Path

import numpy as np

from support.arm import Refused, call

_TOOLS = {
    "model-converter": ("ai-ml-sdk-model-converter", "model_converter"),
    "vgf_dump": ("ai-ml-sdk-vgf-library", "vgf_lib"),
    "scenario-runner": ("ai-ml-sdk-scenario-runner", "scenario_runner"),
    "dds_utils": ("ai-ml-sdk-scenario-runner", "scenario_runner"),
    "glslc": ("ai-ml-sdk-scenario-runner", "scenario_runner"),
}


def tool(name):
    distribution, package = _TOOLS[name]
    return Path(metadata.distribution(distribution).locate_file(f"{package}/binaries/bin/{name}"))


def model_converter(source, output, *flags):
    """Pack a .tosa or .mlir file as the VGF `output`."""
    call(tool("model-converter"), "--input", source, "--output", output, *flags)
    return Path(output)


def vgf_dump(path, *flags):
    """The JSON that describes a VGF, or with `--scenario-template` its template."""
    return json.loads(call(tool("vgf_dump"), "--input", path, *flags))


def interface(path):
    """All that an application sees of a VGF, as `vgf_dump` tells it."""
    dump = vgf_dump(path)
    sequence = dump["model_sequence"]

    def described(slots):
        resources = [{**dump["resources"][slot["mrt_index"]], "index": None} for slot in slots]
        return [(slot.get("name"), slot["binding"], of) for slot, of in zip(slots, resources, strict=True)]

    segments = [
        (
            segment["name"],
            [(s["set_index"], described(s["bindings"])) for s in segment["descriptor_set_infos"]],
        )
        for segment in sequence["segments"]
    ]
    return described(sequence["inputs"]), described(sequence["outputs"]), segments, dump["modules"]


def dds_utils(*arguments):
    return call(tool("dds_utils"), *map(str, arguments))


def emulation_environment():
    """The layers that give any Vulkan device tensors and graphs, in the order that Debian's loader needs."""
    deploy = metadata.distribution("ai-ml-emulation-layer-for-vulkan").locate_file("emulation_layer/deploy")
    layers = Path(deploy, "share/vulkan/explicit_layer.d")
    return os.environ | {
        "LD_LIBRARY_PATH": str(Path(deploy, "lib")),
        "VK_LAYER_PATH": f"{layers / 'VkLayer_Graph.json'}:{layers / 'VkLayer_Tensor.json'}",
        "VK_INSTANCE_LAYERS": "VK_LAYER_ML_Graph_Emulation:VK_LAYER_ML_Tensor_Emulation",
    }


def scenario_runner(scenario, *flags):
    """Run a scenario file. Results land beside it, unless `flags` has `--output`."""
    scenario = Path(scenario).resolve()
    done = subprocess.run(
        [tool("scenario-runner"), "--scenario", scenario, *flags],
        cwd=scenario.parent,
        env=emulation_environment(),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=600,
    )
    if done.returncode:
        raise Refused(f"scenario-runner exits with {done.returncode}\n{(done.stdout + done.stderr)[-2000:]}")
    return done.stdout


def run_vgf(path, arrays):
    """The outputs of a VGF, in its order and types, through the template that `vgf_dump` makes of it."""
    path = Path(path).resolve()
    scenario = vgf_dump(path, "--scenario-template")
    tensors = [resource["tensor"] for resource in scenario["resources"] if "tensor" in resource]
    for tensor, array in zip([t for t in tensors if "src" in t], arrays, strict=True):
        tensor["src"] = f"{path.stem}.{tensor['uid']}.npy"
        np.save(path.with_name(tensor["src"]), np.array(array, order="C").reshape(tensor["dims"]))
    results = [tensor for tensor in tensors if "dst" in tensor]
    for tensor in results:
        tensor["dst"] = f"{path.stem}.{tensor['uid']}.npy"
    path.with_suffix(".scenario.json").write_text(json.dumps(scenario))
    scenario_runner(path.with_suffix(".scenario.json"))
    return [np.load(path.with_name(tensor["dst"])) for tensor in results]
