"""Packaging. The C scanner is optional: without a compiler the install succeeds and the fallback runs."""

import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
VERSION = re.findall(r'__version__ = "(.+)"', (HERE / "t2t_guard/__init__.py").read_text("utf-8"))[0]

setup(
    name="t2t_guard",
    version=VERSION,
    packages=find_packages(include=["t2t_guard", "t2t_guard.*"]),
    python_requires=">=3.7",
    install_requires=["numpy>=1.16", "rich>=12", "google-crc32c>=1.5", "Jinja2>=3", "fsspec>=2023.1", "isal>=1.1"],
    entry_points={
        "console_scripts": [
            "t2t-audit = t2t_guard.auditor.cli:main",
            "t2t-guard = t2t_guard.t2t.launcher:main",
        ]
    },
)
