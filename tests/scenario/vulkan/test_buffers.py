import sys
from collections import Counter

import numpy as np
import pytest

from tosmith.errors import ExecutionError, InputError, TosmithError
from tosmith.scenario.vulkan import BufferBinding, Device, Shader, compile_shader
from tosmith.scenario.vulkan.context import load_vulkan

pytestmark = pytest.mark.toolchains

ONE = (1, 1, 1)
ADD = """
layout(binding = 0) readonly buffer A { T a[]; };
layout(binding = 1) readonly buffer B { T b[]; };
layout(set = 2, binding = 0) buffer C { T c[]; };
void main() { c[ID.x] = a[ID.x] + b[ID.x]; }
"""
COPY = """
layout(binding = 0) coherent buffer A { int a[]; };
layout(binding = 1) coherent buffer B { int b[]; };
void main() { a[64] = 7; memoryBarrierBuffer(); b[1] = b[0] + 1; }
"""


def bind(*arrays):
    return [BufferBinding(0, number, array.view(np.uint8)) for number, array in enumerate(arrays)]


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64", "float16", "float32", "float64"])
def test_addition_matches_numpy_on_every_repeat(device, glsl, dtype):
    shader = glsl(ADD, build_options=f"-DT={dtype}_t")
    a, b = np.random.default_rng(0).uniform(0, 60, (2, 37)).astype(dtype)
    c = np.zeros_like(a)
    for _ in range(2):
        device.dispatch(shader, [*bind(a, b), BufferBinding(2, 0, c.view(np.uint8))], (37, 1, 1))
        np.testing.assert_array_equal(c, a + b)
        a[:] = b


def test_push_uniform_and_specialization_constants_arrive(device, glsl):
    shader = glsl("""
        layout(binding = 0) buffer Out { double o[]; };
        layout(binding = 1) uniform U { float u; };
        layout(push_constant) uniform P { float p[2]; };
        layout(constant_id = 0) const float F = 0;
        layout(constant_id = 1) const int I = 0;
        layout(constant_id = 2) const bool B = false;
        layout(constant_id = 3) const double D = 0;
        layout(constant_id = 4) const uint KEPT = 5;
        void main() { o[0] = u; o[1] = p[1]; o[2] = F; o[3] = I; o[4] = B ? 1 : 0; o[5] = D; o[6] = KEPT; }
    """, constants={0: 42, 1: -3, 2: True, 3: 0.1})  # fmt: skip
    out = np.zeros(7)
    bindings = bind(out, np.float32([1.5]))
    device.dispatch(shader, bindings, ONE, np.float32([0, 2.5]).tobytes())
    assert out.tolist() == [1.5, 2.5, 42, -3, 1, 0.1, 5]
    with pytest.raises(InputError, match="reads 8 bytes of push constants, but gets 4"):
        device.dispatch(shader, bindings, ONE, bytes(4))


def test_hlsl_runs_from_its_entry_point(device):
    text = """
        StructuredBuffer<float> a : register(t0);
        RWStructuredBuffer<float> b : register(u1);
        struct Push { float factor; };
        [[vk::push_constant]] ConstantBuffer<Push> push;
        [numthreads(4, 1, 1)]
        void twice(uint3 id : SV_DispatchThreadID) { b[id.x] = push.factor * a[id.x]; }
    """
    a, b = np.arange(8, dtype=np.float32), np.zeros(8, np.float32)
    device.dispatch(
        compile_shader(Shader(text, "HLSL", "twice")), bind(a, b), (2, 1, 1), np.float32(2).tobytes()
    )
    np.testing.assert_array_equal(b, 2 * a)
    with pytest.raises(InputError, match="ConstantBuffer<T>"):
        compile_shader(Shader(text.replace("ConstantBuffer<Push>", "Push"), "HLSL", "twice"))


def test_aliases_share_memory_within_a_dispatch(device, glsl):
    memory = np.zeros(80, np.int32)
    device.dispatch(glsl(COPY), bind(memory[:70], memory[64:]), ONE)
    assert memory.tolist() == [0] * 64 + [7, 8] + [0] * 14


def test_a_write_past_the_end_harms_nothing(device, glsl):
    memory = np.zeros(64, np.int32)
    shader = glsl("layout(binding = 0) buffer A { int a[]; }; void main() { a[ID.x * ID.x] = 1; }")
    device.dispatch(shader, bind(memory[:8]), (60000, 1, 1))
    assert memory[[0, 1, 4]].all()
    assert not memory[8:].any()


def test_bindings_that_do_not_fit_are_refused(device, glsl):
    memory = np.zeros(80, np.int32)
    with pytest.raises(InputError, match="'B' at set 0, id 1, a storage buffer, but nothing is bound"):
        device.dispatch(glsl(COPY), bind(memory), ONE)
    with pytest.raises(InputError, match="bound twice"):
        device.dispatch(glsl(COPY), bind(memory) + bind(memory), ONE)
    unaligned = [*bind(memory), BufferBinding(0, 1, memory.view(np.uint8)[1:])]
    with pytest.raises(ExecutionError, match="needs a multiple of"):
        device.dispatch(glsl(COPY), unaligned, ONE)


def test_the_limits_of_the_device_are_checked(device, glsl):
    with pytest.raises(ExecutionError, match=r"group count in y is 4294967295, but .* at most"):
        device.dispatch(glsl("void main() {}"), [], (1, 2**32 - 1, 1))
    with pytest.raises(ExecutionError, match="workgroup size in x is 100000"):
        device.dispatch(
            glsl("layout(local_size_x_id = 0) in; void main() {}", constants={0: 100000}), [], ONE
        )
    with pytest.raises(ExecutionError, match="shared memory is 4000000"):
        device.dispatch(glsl("shared int s[1000000]; void main() { s[ID.x] = 1; }"), [], ONE)


def test_all_that_is_made_is_freed_and_pipelines_are_reused(glsl, monkeypatch):
    vk = load_vulkan()
    calls = Counter()

    def counting(name, function):
        return lambda *arguments: (calls.update([name]), function(*arguments))[1]

    for name in dir(vk):
        if name.startswith(("vkCreate", "vkDestroy")) or name in ("vkAllocateMemory", "vkFreeMemory"):
            monkeypatch.setattr(vk, name, counting(name, getattr(vk, name)))
    with Device() as device:
        for _ in range(3):
            device.dispatch(glsl(COPY), bind(np.zeros(80, np.int32), np.zeros(2, np.int32)), ONE)
    assert calls.pop("vkCreateComputePipelines") == calls.pop("vkDestroyPipeline") == 1
    assert calls.pop("vkAllocateMemory") == calls.pop("vkFreeMemory") == 6
    assert all(calls[name.replace("Create", "Destroy")] == count for name, count in calls.items())


def test_a_closed_device_refuses_work(glsl):
    with Device() as device:
        pass
    with pytest.raises(ExecutionError, match="closed"):
        device.dispatch(glsl("void main() {}"), [], ONE)


def test_a_missing_driver_or_extra_says_what_to_install(monkeypatch, tmp_path):
    for variable in ("VK_ICD_FILENAMES", "VK_DRIVER_FILES"):
        monkeypatch.setenv(variable, str(tmp_path / "none.json"))
    with pytest.raises(ExecutionError, match="apt install mesa-vulkan-drivers"):
        Device()
    monkeypatch.setitem(sys.modules, "vulkan", None)
    with pytest.raises(TosmithError, match=r"tosmith\[vulkan\]"):
        Device()
