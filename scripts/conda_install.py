"""Installs conda-forge's packages on a machine that has Python but no conda.

Usage: conda_install.py FOLDER SPECIFICATIONS
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(folder: Path, specifications: Path) -> None:
    lines = [line for line in specifications.read_text().splitlines() if line and not line.startswith("#")]
    system = rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides.from_env())
    packages = await rattler.solve(["conda-forge"], lines, virtual_packages=system)
    await rattler.install(packages, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2])))
    os._exit(0)  # Rattler's threads can abort an interpreter that is shutting down.
