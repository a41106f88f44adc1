"""Operators that can have no TOSA form, and why."""

from tosmith.frontends.pytorch.calls import Call
from tosmith.frontends.pytorch.registry import REGISTRY, in_aten

_EVALUATE = "as in training; call .eval() before exporting"
DROPOUT = (
    f"it drops values at random, {_EVALUATE}, and pass training=self.training to functions such as F.dropout"
)
RANDOM_SLOPES = f"it draws its slopes at random, {_EVALUATE}"
DEPENDS_ON_DATA = "its output size depends on the data, and TOSA shapes are static"
BATCH_STATISTICS = f"it uses the batch's statistics, {_EVALUATE}"

REGISTRY.refuses("aten._batch_norm_with_update_functional", because=BATCH_STATISTICS)
REGISTRY.refuses(
    *in_aten(
        "nonzero", "masked_select", "bincount", "_unique", "_unique2", "unique_dim", "unique_consecutive"
    ),
    "torchvision.nms",
    because=DEPENDS_ON_DATA,
)
REGISTRY.refuses(
    *in_aten(
        "quantize_per_tensor", "quantize_per_tensor.tensor_qparams", "quantize_per_channel", "dequantize.self"
    ),
    because="torch.export does not trace the types of torch.quint8's kind; "
    "pass the module that prepare_qat made, or quantize it with convert_pt2e",
)


def chance_in(call: Call) -> str | None:
    """Why an operator that draws random numbers is refused."""
    if not any(tag.name == "nondeterministic_seeded" for tag in getattr(call.traced.target, "tags", ())):
        return None
    if "dropout" in str(call.traced.meta.get("torch_fn")):
        return DROPOUT
    return "it draws random numbers, which TOSA cannot; make them an input"
