"""scikit-build-core, building against the torch that is already installed when there is one.

Listing torch as a build requirement would fetch the newest release, several GB of it, and give a
library that doesn't match the user's torch.
"""

from typing import Any

from locate_torch import locate_torch
from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
    build_wheel,
    get_requires_for_build_sdist,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    requirements = build.get_requires_for_build_wheel(config_settings)
    return requirements if locate_torch() else [*requirements, "torch>=2.15"]
