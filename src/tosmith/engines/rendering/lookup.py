"""A vector of elements that indices point to."""

from tosmith.engines.rendering.body import Body, Position, decoded
from tosmith.engines.rendering.code import linear, storage_name
from tosmith.engines.schedule.steps import Lookup


def look_up(function: Body, lookup: Lookup, at: Position) -> str:
    x = lookup.x
    same_in_all_lanes, offsets = [], [f"lane_numbers() * {x.strides[at.axis]}"]
    for index, stride, count in zip(lookup.indices, lookup.strides, lookup.counts, strict=True):
        if index.strides[at.axis]:
            offsets.append(f"clamp_indices({function.load(index, at)}, {count}) * {stride}")
        else:
            same_in_all_lanes.append(
                (f"(idx)clamp_index(*({function.address(index, at.indices)}), {count})", stride)
            )
    address = linear(same_in_all_lanes, function.address(x, at.indices))
    if len(offsets) == 1:
        return function.load_from(address, x.dtype, x.strides[at.axis], at.lanes)
    return decoded(f"gather_{storage_name(x.dtype)}({address}, {' + '.join(offsets)}, {at.lanes})", x.dtype)
