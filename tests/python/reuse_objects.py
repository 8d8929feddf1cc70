"""A compiler launcher for the tests of installing, which build the same core many times.

It gives ccache the paths of the main build in place of those of a copy, so that an object is
compiled again only if its flags differ.
"""

import os
import re
import sys
import sysconfig
from pathlib import Path

ROOT, BUILD = Path(__file__).parents[2], Path(os.environ["FTORCH_BUILD"])
# pip's build environment holds the same headers as ours.
packages = sysconfig.get_path("platlib")
arguments = [re.sub(r".*/pip-build-env-.*/site-packages", packages, one) for one in sys.argv[1:]]
for copy in [one[2 : -len("/src/.")] for one in arguments if one.endswith("/src/.")][:1]:
    outputs = {arguments.index(flag) + 1 for flag in ("-o", "-MF")}
    arguments = [
        str(Path(one).absolute()) if position in outputs else one.replace(copy, str(ROOT))
        for position, one in enumerate(arguments)
    ]
    if "/Unity/" in arguments[-1]:
        arguments[-1] = f"{BUILD}/src/CMakeFiles/ftorch_core.dir/Unity/{Path(arguments[-1]).name}"
    os.chdir(BUILD)
os.execvp("ccache", ["ccache", *arguments])
