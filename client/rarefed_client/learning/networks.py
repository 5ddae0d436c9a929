"""Networks for images: two convolutions and two dense layers, or whatever a factory builds."""

import importlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from rarefed_client.learning.pixels import PixelScale
from rarefed_common.errors import RarefedError
from rarefed_common.image_schema import ImageSchema
from rarefed_common.job import Model

MAX_PARAMETERS = 20_000_000

_LARGEST_MAP = 8  # the first dense layer would otherwise grow with the image's area
_SMALLEST_UNPADDED = 20
_GENERATORS = threading.RLock()  # simulated sites share a process


def build_network(model: Model, schema: ImageSchema, seed: int) -> nn.Module:
    """Untrained and on the CPU. A factory is imported here, so the caller must have allowed it."""
    with seeded(seed, torch.device("cpu")):
        if model.factory:
            return _from_factory(model.factory, schema)
        return _cnn(model.size, schema)


def take_pixels(network: nn.Module, model: Model, scale: PixelScale, device: torch.device) -> None:
    """Move `network` to `device`, and let it take bytes, which need a quarter of the memory."""
    # The faster layout breaks `Tensor.view`, which a factory's module may call.
    layout = torch.contiguous_format if model.factory else torch.channels_last
    mean, spread = (
        torch.tensor(values, device=device)[:, None, None] for values in (scale.mean, scale.spread)
    )

    def standardise(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        return inputs[0].to(torch.float32, memory_format=layout).sub_(mean).div_(spread)

    network.to(device)
    if not model.factory:
        network.to(memory_format=layout)
    network.register_forward_pre_hook(standardise)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Initial weights and dropout draw from torch's own generators, which are the caller's too."""
    on_gpu = device.type == "cuda"
    with _GENERATORS, torch.random.fork_rng(devices=[device] if on_gpu else []):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
        yield


def _cnn(size: str, schema: ImageSchema) -> nn.Module:
    """Pooling comes before ReLU: the result is the same, for a quarter of the work."""
    if size == "fedavg":  # McMahan et al., AISTATS 2017
        units = 512
        layers = [nn.Conv2d(schema.channels, 32, 5, padding=2), _halve(), nn.ReLU(inplace=True)]
        layers += [nn.Conv2d(32, 64, 5, padding=2), _halve(), nn.ReLU(inplace=True)]
    else:
        units, pad = 64, int(min(schema.height, schema.width) < _SMALLEST_UNPADDED)
        layers = [nn.Conv2d(schema.channels, 16, 5, 2, 2 * pad), _halve(), nn.ReLU(inplace=True)]
        layers += [nn.Conv2d(16, 32, 3, padding=pad), nn.ReLU(inplace=True)]
    with torch.no_grad():
        _, maps, height, width = nn.Sequential(*layers)(torch.zeros(1, *schema.shape)).shape
    if max(height, width) > _LARGEST_MAP:
        height, width = min(height, _LARGEST_MAP), min(width, _LARGEST_MAP)
        layers.append(nn.AdaptiveAvgPool2d((height, width)))
    last = nn.Linear(units, len(schema.classes))
    layers += [nn.Flatten(), nn.Linear(maps * height * width, units), nn.ReLU(inplace=True), last]
    for layer in layers:
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
            nn.init.kaiming_uniform_(
                layer.weight, nonlinearity="linear" if layer is last else "relu"
            )
            nn.init.zeros_(layer.bias)
    return nn.Sequential(*layers)


def _halve() -> nn.Module:
    return nn.MaxPool2d(2, ceil_mode=True)


def _from_factory(name: str, schema: ImageSchema) -> nn.Module:
    module_name, _, function = name.partition(":")
    try:
        factory = getattr(importlib.import_module(module_name), function)
    except (ImportError, AttributeError) as error:
        raise _unusable(name, f"{error}. Install it here, or add it to PYTHONPATH") from None
    try:
        network = factory(schema.shape, len(schema.classes))
        if not isinstance(network, nn.Module):
            raise TypeError(f"it gave a {type(network).__name__}, and no torch.nn.Module")
        with torch.no_grad():
            outputs = network.eval()(torch.zeros(2, *schema.shape))
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        raise _unusable(name, f"{cause}. It is called with (shape, classes)") from None
    if problem := _problem(network, outputs, len(schema.classes)):
        raise _unusable(name, problem)
    return network


def _problem(network: nn.Module, outputs: object, classes: int) -> str | None:
    for (
        name,
        _,
    ) in network.named_buffers():  # each site would keep its own, and differ from the rest
        return (
            f"it has a buffer, '{name}', which averaging would miss. "
            "Use layers without running statistics, such as GroupNorm in place of BatchNorm"
        )
    if not isinstance(outputs, Tensor) or outputs.shape != (2, classes):
        return f"it must give one tensor, with {classes} logits for each image"
    if not any(parameter.requires_grad for parameter in network.parameters()):
        return "it has no parameter to train"
    if any(parameter.dtype != torch.float32 for parameter in network.parameters()):
        return "its parameters must be float32"
    if sum(parameter.numel() for parameter in network.parameters()) > MAX_PARAMETERS:
        return f"it has over {MAX_PARAMETERS:,} parameters, the limit"
    return None


def _unusable(name: str, reason: str) -> RarefedError:
    return RarefedError(f"The model of '{name}' cannot be used: {reason}.")
