"""The TensorList, TensorArray and Optional operators. A TensorArray's contents travel in its flow."""

from dataclasses import dataclass, replace
from typing import Any

from tosmith import ops
from tosmith.errors import ConversionError, require
from tosmith.frontends.context import static_ints, static_number
from tosmith.frontends.tensorflow.registry import converts
from tosmith.frontends.tensorflow.tensor_list import PartialShape, TensorList, Unknowable
from tosmith.ir import DType, Value, constant


def _shape(value: Value | None) -> PartialShape:
    """An element shape is only a hint, so one that depends on the data says nothing."""
    if value is None or value.data is None or not value.rank:
        return None
    return tuple(None if dim < 0 else dim for dim in static_ints(value, "the element shape"))


def _list(x: Any, element_shape: Value | None = None) -> TensorList:
    if isinstance(x, Unknowable):
        raise ConversionError(x.reason)
    if not isinstance(x, TensorList):
        raise ConversionError("its input must be a list that the model itself makes")
    return x.shaped(_shape(element_shape))


def _count(value: Value) -> int:
    return int(static_number(value, "the length of the list"))


def _int32(numbers: Any) -> Value:
    return constant(numbers, DType.INT32)


def _gathered(items: TensorList, indices: Value) -> Value:
    if indices.data is not None:
        places = static_ints(indices, "the indices")
        for place in places:
            require(0 <= place < items.length, f"it uses element {place} of a list of {items.length}")
        if places and items.rows is None and len(places) < items.length:  # the others may differ in shape
            return ops.stack([items.at(place) for place in places], 0)
    return ops.gather(items.stacked(), indices, 0, negative=False)


def _joined(items: TensorList) -> list[Value]:
    if not items.length:
        trailing = (items.element_shape or (None, None))[1:]
        return [replace(items, element_shape=trailing).zeros(0), constant([], DType.INT64)]
    if not items.loose:
        whole = items.stacked()
        require(whole.rank > 1, "it joins elements that are scalars")
        count, rows, *rest = whole.shape
        return [ops.reshape(whole, (count * rows, *rest)), ops.full((count,), rows, DType.INT64)]
    ops.check_parts(items.length, "elements")
    parts = [items.at(place) for place in range(items.length)]
    return [ops.concat(parts, 0), constant([part.shape[0] for part in parts], DType.INT64)]


def _pieces(x: Value, lengths: Value) -> dict[int, Value]:
    return dict(enumerate(ops.split(x, 0, static_ints(lengths, "the lengths"))))


@converts("TensorListReserve")
def reserve(element_shape: Value, num_elements: Value, *, element_dtype: Any = None) -> TensorList:
    return TensorList(_dtype(element_dtype), _shape(element_shape), _count(num_elements))


@converts("EmptyTensorList")
def empty(element_shape: Value, max_num_elements: Value, *, element_dtype: Any = None) -> TensorList:
    return TensorList(_dtype(element_dtype), _shape(element_shape), 0)


def _dtype(attribute: Any) -> DType | None:
    return attribute if isinstance(attribute, DType) else None


@converts("TensorListFromTensor")
def from_tensor(tensor: Value, element_shape: Value, *, element_dtype: Any = None) -> TensorList:
    return TensorList(tensor.dtype, _shape(element_shape), 0).holding(tensor)


@converts("TensorListSplit")
def split(tensor: Value, element_shape: Value, lengths: Value, *, element_dtype: Any = None) -> TensorList:
    return TensorList(tensor.dtype, _shape(element_shape), lengths.size).put(_pieces(tensor, lengths))


@converts("TensorListScatter", "TensorListScatterV2")
def scatter(
    tensor: Value,
    indices: Value,
    element_shape: Value,
    num_elements: Value | None = None,
    *,
    element_dtype: Any = None,
) -> TensorList:
    length = -1 if num_elements is None else _count(num_elements)
    items = TensorList(tensor.dtype, _shape(element_shape), max(length, 0), grows=length < 0)
    return replace(items.scattered(indices, tensor), grows=False)


@converts("TensorListScatterIntoExistingList")
def scatter_into(handle: Any, tensor: Value, indices: Value, *, element_dtype: Any = None) -> TensorList:
    return replace(replace(_list(handle), grows=True).scattered(indices, tensor), grows=False)


@converts("TensorListGetItem")
def get_item(handle: Any, index: Value, element_shape: Value, *, element_dtype: Any = None) -> Any:
    return _list(handle, element_shape).get(index)


@converts("TensorListSetItem")
def set_item(
    handle: Any,
    index: Value,
    item: Any,
    *,
    element_dtype: Any = None,
    resize_if_index_out_of_bounds: bool = False,
) -> TensorList:
    items = replace(_list(handle), grows=resize_if_index_out_of_bounds)
    return replace(items.set(index, item), grows=False)


@converts("TensorListPushBack")
def push_back(handle: Any, item: Any, *, element_dtype: Any = None) -> TensorList | Unknowable:
    if isinstance(handle, Unknowable):
        return handle
    items = _list(handle)
    return items.resized(items.length + 1).put({items.length: item})


@converts("TensorListPopBack")
def pop_back(handle: Any, element_shape: Value, *, element_dtype: Any = None) -> list[Any]:
    items = _list(handle)
    require(items.length, "it takes the last element of an empty list")
    return [items.resized(items.length - 1), _list(items, element_shape).at(items.length - 1)]


@converts("TensorListResize")
def resize(handle: Any, size: Value) -> TensorList:
    return _list(handle).resized(_count(size))


@converts("TensorListLength")
def length(handle: Any) -> Value:
    return _int32(_list(handle).length)


@converts("TensorListElementShape")
def element_shape_of(handle: Any, *, shape_type: DType = DType.INT32) -> Value:
    shape = _list(handle).element_shape
    return constant(-1 if shape is None else [-1 if dim is None else dim for dim in shape], shape_type)


@converts("TensorListStack")
def stack(handle: Any, element_shape: Value, *, element_dtype: Any = None, num_elements: int = -1) -> Value:
    items = _list(handle, element_shape)
    require(num_elements in (-1, items.length), f"it stacks {num_elements} elements of {items.length}")
    return items.stacked()


@converts("TensorListGather")
def gather(handle: Any, indices: Value, element_shape: Value, *, element_dtype: Any = None) -> Value:
    return _gathered(_list(handle, element_shape), indices)


@converts("TensorListConcat")
def concat(handle: Any, *, element_dtype: Any = None, element_shape: PartialShape = None) -> list[Value]:
    return _joined(_list(handle).shaped((None, *element_shape[1:]) if element_shape else None))


@converts("TensorListConcatV2")
def concat_v2(
    handle: Any, element_shape: Value, leading_dims: Value, *, element_dtype: Any = None
) -> list[Value]:
    items, shape = _list(handle), _shape(element_shape)
    if leading_dims.size and items.rows is None:  # they size the elements that were never written
        sizes = enumerate(static_ints(leading_dims, "leading_dims"))
        unset = {place: size for place, size in sizes if place not in items.loose and place < items.length}
        trailing = replace(items, element_shape=(items.known_shape() or shape or (0,))[1:])
        items = items.put({place: trailing.zeros(size) for place, size in unset.items()})
    if shape and not items.loose:
        items = items.shaped(shape)
    return _joined(items)


@converts("TensorArrayV2", "TensorArrayV3")
def array(
    size: Value,
    *,
    dtype: Any,
    element_shape: PartialShape = None,
    dynamic_size: bool = False,
    clear_after_read: bool = True,
    identical_element_shapes: bool = False,
    tensor_array_name: Any = "",
) -> list[TensorList]:
    """The handle is the empty array, for version 2, whose first flow is a plain zero."""
    return [TensorList(_dtype(dtype), element_shape, _count(size), grows=dynamic_size)] * 2


def _contents(handle: Any, flow: Any) -> TensorList:
    return _list(handle if isinstance(flow, Value) and flow.data is not None else flow)


@converts("TensorArrayReadV2", "TensorArrayReadV3")
def array_read(handle: Any, index: Value, flow: Any, *, dtype: Any = None) -> Any:
    return _contents(handle, flow).get(index)


@converts("TensorArrayWriteV2", "TensorArrayWriteV3")
def array_write(handle: Any, index: Value, value: Value, flow: Any) -> TensorList:
    return _contents(handle, flow).set(index, value)


@converts("TensorArrayScatterV2", "TensorArrayScatterV3")
def array_scatter(handle: Any, indices: Value, value: Value, flow: Any) -> TensorList:
    return _contents(handle, flow).scattered(indices, value)


@converts("TensorArrayGatherV2", "TensorArrayGatherV3")
def array_gather(
    handle: Any, indices: Value, flow: Any, *, dtype: Any = None, element_shape: PartialShape = None
) -> Value:
    return _gathered(_contents(handle, flow).shaped(element_shape), indices)


@converts("TensorArraySplitV2", "TensorArraySplitV3")
def array_split(handle: Any, value: Value, lengths: Value, flow: Any) -> TensorList:
    return _contents(handle, flow).put(_pieces(value, lengths))


@converts("TensorArrayConcatV2", "TensorArrayConcatV3")
def array_concat(
    handle: Any, flow: Any, *, dtype: Any = None, element_shape_except0: PartialShape = None
) -> list[Value]:
    shape = None if element_shape_except0 is None else (None, *element_shape_except0)
    return _joined(_contents(handle, flow).shaped(shape))


@converts("TensorArraySizeV2", "TensorArraySizeV3")
def array_size(handle: Any, flow: Any) -> Value:
    return _int32(_contents(handle, flow).length)


@dataclass(frozen=True, eq=False)
class _Optional:
    components: tuple[Any, ...] | None


def _components(x: Any) -> tuple[Any, ...] | None:
    if not isinstance(x, _Optional):
        raise ConversionError(x.reason if isinstance(x, Unknowable) else "its input must be an optional")
    return x.components


@converts("OptionalFromValue")
def optional_from_value(*components: Any, Toutput_types: Any = ()) -> _Optional:
    return _Optional(components)


@converts("OptionalNone")
def optional_none() -> _Optional:
    return _Optional(None)


@converts("OptionalHasValue")
def optional_has_value(optional: Any) -> Value:
    return constant(_components(optional) is not None)


@converts("OptionalGetValue")
def optional_get_value(optional: Any, *, output_types: Any = (), output_shapes: Any = ()) -> list[Any]:
    components = _components(optional)
    require(components is not None, "it takes the value of an optional that has none")
    return list(components or ())
