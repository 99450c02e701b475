"""Tells scikit-build-core what a wheel depends on: the PyTorch that it is built with, since it serves no other."""

import importlib.metadata


def dynamic_metadata(_settings: object, _project: object) -> dict[str, list[str]]:
    try:
        version = importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError:
        raise SystemExit("Install PyTorch first, and give pip the option --no-build-isolation") from None
    return {"dependencies": [f"torch=={version}"]}


def dynamic_wheel(_settings: object) -> dict[str, bool]:
    return {"dependencies": True}
