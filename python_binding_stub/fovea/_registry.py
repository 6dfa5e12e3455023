"""What is registered: backends, their devices, and operators."""

from ._attributes import is_public
from ._library import FilePath, check, ffi, lib, listed, path_string, string, text


def backends() -> list[str]:
    """The backends whose plugins have loaded. Listing them opens no device."""
    return [text(name) for name in listed(lib.fv_backend_name)]


def devices(backend: str) -> list[str]:
    """Asks the backend's driver for its devices; the first is the default.

    Raises NotFoundError for an unknown backend, and DeviceError if it has no driver.
    """
    count = ffi.new("int *")
    check(lib.fv_backend_device_count(string(backend), count))
    return [text(name) for name in listed(lib.fv_backend_device_name, string(backend))]


def operators() -> list[str]:
    """The operator types, each of which has a builder in `fovea.ops`."""
    return sorted(text(kind.name) for kind in listed(lib.fv_operator_type_at) if is_public(kind))


def load_plugin(path: FilePath) -> None:
    """Registers the backends and operators of a plugin library, or nothing. Loading one twice is harmless.

    Raises FileError for a missing file, InvalidError for one that is no plugin or takes a name in use, and
    UnsupportedError for one that needs a newer Fovea.
    """
    check(lib.fv_plugin_load(path_string(path)))


def plugin_problems() -> list[str]:
    """Why plugins did not load, such as a GPU backend on a machine without its loader."""
    return [text(problem) for problem in listed(lib.fv_plugin_problem)]
