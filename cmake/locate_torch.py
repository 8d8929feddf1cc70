"""Print the folder of the torch package that this Python will run with, if it has one."""

import importlib.util
import subprocess
import sys

_FIND = "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"


def locate_torch() -> str:
    spec = importlib.util.find_spec("torch")
    if spec and spec.submodule_search_locations:
        return spec.submodule_search_locations[0]
    # pip hides the user's packages from a build through PYTHONPATH, which -E ignores.
    outside = subprocess.run(
        [sys.executable, "-E", "-c", _FIND], capture_output=True, text=True, check=False
    )
    return outside.stdout.strip()


if __name__ == "__main__":
    print(locate_torch())
