"""Install environment.yml into a prefix. Runs in a small venv that holds py-rattler."""

import asyncio
import subprocess
import sys
from pathlib import Path

import rattler
import yaml


async def install(declaration: Path, prefix: Path) -> None:
    declared = yaml.safe_load(declaration.read_text(encoding="utf-8"))
    conda_specs = [entry for entry in declared["dependencies"] if isinstance(entry, str)]
    pip_specs = [
        spec
        for entry in declared["dependencies"]
        if isinstance(entry, dict)
        for spec in entry["pip"]
    ]
    records = await rattler.solve(
        declared["channels"], conda_specs, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())
    if pip_specs:
        pip = prefix / "bin/python", "-m", "pip"
        subprocess.run([*pip, "install", "-qq", *pip_specs], check=True)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2])))
