"""Packaging. The C scanner is optional: without a compiler the install succeeds and the fallback runs."""

import re
import sys
from glob import glob
from pathlib import Path

from setuptools import Extension, find_packages, setup

VERSION = re.findall(r'__version__ = "(.+)"', Path("t2t_guard/__init__.py").read_text("utf-8"))[0]
NATIVE = "t2t_guard/auditor/scan/native"
# The vector code is written by hand; the compiler's own stalls on loading what was just stored.
GCC_FLAGS = ["-O3", "-std=c11", "-fvisibility=hidden", "-fno-tree-vectorize"]

setup(
    name="t2t_guard",
    version=VERSION,
    description="Finds, explains and repairs token ids that lie outside their embedding table",
    long_description=Path("README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    packages=find_packages(include=["t2t_guard", "t2t_guard.*"]),
    package_data={"t2t_guard": ["py.typed"], "t2t_guard.auditor.page": ["*.html", "*.css"]},
    include_package_data=False,
    ext_modules=[
        Extension(
            "t2t_guard.auditor.scan._native",
            sources=sorted(glob(f"{NATIVE}/*.c")),
            depends=sorted(glob(f"{NATIVE}/*.h")),
            extra_compile_args=[] if sys.platform == "win32" else GCC_FLAGS,
            optional=True,
        )
    ],
    python_requires=">=3.7",
    install_requires=[
        "fsspec>=2023.1",
        "google-crc32c>=1.5",
        'isal>=1.1; platform_machine in "x86_64 AMD64 aarch64 arm64"',
        "Jinja2>=3",
        "numpy>=1.16",
        "rich>=12",
    ],
    entry_points={
        "console_scripts": [
            "t2t-audit = t2t_guard.auditor.cli:main",
            "t2t-guard = t2t_guard.t2t.launcher:main",
        ]
    },
)
