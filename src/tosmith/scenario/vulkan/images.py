"""Images on the device, with their views and samplers. They stay in the GENERAL layout throughout."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from tosmith.errors import ExecutionError
from tosmith.images.formats import pixel_format
from tosmith.scenario.vulkan.batch import Batch
from tosmith.scenario.vulkan.bindings import ImageBinding
from tosmith.scenario.vulkan.context import Context

_ADDRESS_MODES = {
    "CLAMP_EDGE": "CLAMP_TO_EDGE",
    "CLAMP_BORDER": "CLAMP_TO_BORDER",
    "REPEAT": "REPEAT",
    "MIRRORED_REPEAT": "MIRRORED_REPEAT",
}


def without_stencil(image: ImageBinding) -> ImageBinding:
    """A shader sees only the depth of a depth-and-stencil image, and cannot write to it."""
    if not image.format.order.startswith("DS"):
        return image
    depth = pixel_format("D32_SFLOAT" if image.format.kind == "SFLOAT" else "X8_D24_UNORM_PACK32")
    texels = image.memory.reshape(-1, image.format.texel_bytes)
    return replace(image, format=depth, memory=texels[:, : depth.texel_bytes].flatten())


def check_use(context: Context, image: ImageBinding, use: str) -> None:
    """`use` is "storage image", "sampled image" or "source of mips"."""
    vk, sampler = context.vk, image.sampler
    context.require_at_most(
        "an image's side", max(image.width, image.height), context.limits.maxImageDimension2D
    )
    needed = {
        "storage image": vk.VK_FORMAT_FEATURE_STORAGE_IMAGE_BIT,
        "sampled image": vk.VK_FORMAT_FEATURE_SAMPLED_IMAGE_BIT,
        "source of mips": vk.VK_FORMAT_FEATURE_BLIT_SRC_BIT | vk.VK_FORMAT_FEATURE_BLIT_DST_BIT,
    }[use]
    if use == "sampled image":
        if "LINEAR" in (sampler.min_filter, sampler.mag_filter, sampler.mip_filter):
            needed |= vk.VK_FORMAT_FEATURE_SAMPLED_IMAGE_FILTER_LINEAR_BIT
            use = "sampled image with a LINEAR filter"
        custom = "CLAMP_BORDER" in sampler.address_modes and sampler.border_color.endswith("CUSTOM_EXT")
        if custom and "customBorderColors" not in context.features:
            raise ExecutionError(f"{context.name} has no custom border colours")
    known = "S" not in image.format.order and not image.format.is_tensor_only
    if not known or _format_features(context, image) & needed != needed:
        raise ExecutionError(f"{context.name} cannot use {image.format_name} for a {use}")


def _format_features(context: Context, image: ImageBinding) -> int:
    properties = context.vk.vkGetPhysicalDeviceFormatProperties(context.physical, image.format.number)
    return int(properties.optimalTilingFeatures)


class DeviceImage:
    """Making one records the upload of all its levels."""

    def __init__(self, batch: Batch, image: ImageBinding, kinds: Collection[str]) -> None:
        self._batch, self._image = batch, image
        self._vk = vk = batch.context.vk
        self._aspect = vk.VK_IMAGE_ASPECT_DEPTH_BIT if image.holds_depth else vk.VK_IMAGE_ASPECT_COLOR_BIT
        self._layout = vk.VK_IMAGE_LAYOUT_GENERAL
        usage = vk.VK_IMAGE_USAGE_TRANSFER_SRC_BIT | vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT
        if "storage image" in kinds:
            usage |= vk.VK_IMAGE_USAGE_STORAGE_BIT
        if "sampled image" in kinds:
            usage |= vk.VK_IMAGE_USAGE_SAMPLED_BIT
        self._handle = batch.create(
            "Image",
            imageType=vk.VK_IMAGE_TYPE_2D,
            format=image.format.number,
            extent=vk.VkExtent3D(image.width, image.height, 1),
            mipLevels=image.mips,
            arrayLayers=1,
            samples=vk.VK_SAMPLE_COUNT_1_BIT,
            tiling=vk.VK_IMAGE_TILING_OPTIMAL,
            usage=usage,
        )
        device = batch.context.device
        requirements = vk.vkGetImageMemoryRequirements(device, self._handle)
        memory = batch.allocate(requirements, needed=0, preferred=vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)
        vk.vkBindImageMemory(device, self._handle, memory, 0)

        self._staging, self._mapped = batch.buffer(image.memory.size)
        self._mapped[:] = image.memory
        transition = vk.VkImageMemoryBarrier(
            dstAccessMask=vk.VK_ACCESS_MEMORY_WRITE_BIT,
            newLayout=self._layout,
            image=self._handle,
            subresourceRange=self._levels(0, image.mips),
        )
        batch.barrier([transition])
        vk.vkCmdCopyBufferToImage(
            batch.commands, self._staging, self._handle, self._layout, image.mips, self._regions()
        )

    def download(self) -> None:
        batch, image = self._batch, self._image
        self._vk.vkCmdCopyImageToBuffer(
            batch.commands, self._handle, self._layout, self._staging, image.mips, self._regions()
        )
        batch.write_back(image.memory, self._mapped)

    def shrink_into(self, level: int) -> None:
        vk, image = self._vk, self._image
        linear = (
            _format_features(self._batch.context, image)
            & vk.VK_FORMAT_FEATURE_SAMPLED_IMAGE_FILTER_LINEAR_BIT
        )
        blit = vk.VkImageBlit(
            srcSubresource=self._level(level - 1),
            srcOffsets=[(0, 0, 0), (*image.extent(level - 1), 1)],
            dstSubresource=self._level(level),
            dstOffsets=[(0, 0, 0), (*image.extent(level), 1)],
        )
        method = vk.VK_FILTER_LINEAR if linear and not image.holds_depth else vk.VK_FILTER_NEAREST
        vk.vkCmdBlitImage(
            self._batch.commands, self._handle, self._layout, self._handle, self._layout, 1, [blit], method
        )

    def descriptor(self, binding: ImageBinding, kind: str) -> Any:
        vk = self._vk
        sampled = kind == "sampled image"
        count = binding.mips if sampled and binding.lod is None else 1
        view = self._batch.create(
            "ImageView",
            image=self._handle,
            viewType=vk.VK_IMAGE_VIEW_TYPE_2D,
            format=binding.format.number,
            subresourceRange=self._levels(binding.lod or 0, count),
        )
        sampler = self._sampler(binding) if sampled else None
        return vk.VkDescriptorImageInfo(sampler=sampler, imageView=view, imageLayout=self._layout)

    def _sampler(self, binding: ImageBinding) -> Any:
        vk, sampler = self._vk, binding.sampler
        across, down = (
            getattr(vk, f"VK_SAMPLER_ADDRESS_MODE_{_ADDRESS_MODES[mode]}") for mode in sampler.address_modes
        )
        # A border whose type is not the image's is undefined, and a scenario's default is FLOAT.
        color = (
            sampler.border_color.partition("_")[2]
            if "CLAMP_BORDER" in sampler.address_modes
            else "OPAQUE_BLACK"
        )
        custom = None
        if color == "CUSTOM_EXT":
            values = [*sampler.custom_border_color, 0, 0, 0, 0][:4]
            value = (
                {"uint32": [int(v) % 2**32 for v in values]}
                if binding.holds_integers
                else {"float32": values}
            )
            custom = vk.VkSamplerCustomBorderColorCreateInfoEXT(
                customBorderColor=value, format=binding.format.number
            )
        return self._batch.create(
            "Sampler",
            pNext=custom,
            magFilter=getattr(vk, f"VK_FILTER_{sampler.mag_filter}"),
            minFilter=getattr(vk, f"VK_FILTER_{sampler.min_filter}"),
            mipmapMode=getattr(vk, f"VK_SAMPLER_MIPMAP_MODE_{sampler.mip_filter}"),
            addressModeU=across,
            addressModeV=down,
            addressModeW=across,
            maxLod=binding.mips - 1,
            borderColor=getattr(
                vk, f"VK_BORDER_COLOR_{'INT' if binding.holds_integers else 'FLOAT'}_{color}"
            ),
        )

    def _level(self, level: int) -> Any:
        return self._vk.VkImageSubresourceLayers(aspectMask=self._aspect, mipLevel=level, layerCount=1)

    def _levels(self, first: int, count: int) -> Any:
        return self._vk.VkImageSubresourceRange(
            aspectMask=self._aspect, baseMipLevel=first, levelCount=count, layerCount=1
        )

    def _regions(self) -> list[Any]:
        return [
            self._vk.VkBufferImageCopy(
                bufferOffset=self._image.offset(level),
                imageSubresource=self._level(level),
                imageExtent=self._vk.VkExtent3D(*self._image.extent(level), 1),
            )
            for level in range(self._image.mips)
        ]
