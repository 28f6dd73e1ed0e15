"""Packaging. The C scanner is optional: without a compiler the install succeeds and the fallback runs."""

import re
import sys
from glob import glob
from pathlib import Path
from typing import List

from setuptools import Extension, find_packages, setup

VERSION = re.findall(r'__version__ = "(.+)"', Path("t2t_guard/__init__.py").read_text("utf-8"))[0]
NATIVE = "t2t_guard/auditor/formats/native"
# The vector code is written by hand; the compiler's own stalls on loading what was just stored.
GCC_FLAGS = ["-O3", "-std=c11", "-fvisibility=hidden", "-fno-tree-vectorize"]
OLD_PYTHON, NEW_PYTHON = 'python_version < "3.8"', 'python_version >= "3.8"'
# A marker admits only the Pythons for which its package has a release.
TF2_PYTHON, DGL_PYTHON = 'python_version >= "3.9"', f'{NEW_PYTHON} and python_version < "3.12"'
TORCH = f"torch>=2.1; {NEW_PYTHON}"


def pins(stack: str, marker: str) -> List[str]:
    lines = Path(f"requirements/{stack}.no-deps.txt").read_text("utf-8").splitlines()
    return [f"{line}; {marker}" for line in lines if line[:1].isalpha()]


setup(
    name="t2t_guard",
    version=VERSION,
    description="Finds, explains and repairs token ids that lie outside their embedding table",
    long_description=Path("README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    packages=find_packages(include=["t2t_guard", "t2t_guard.*"]),
    package_data={"t2t_guard": ["py.typed"], "t2t_guard.auditor.output.page": ["*.html", "*.css"]},
    include_package_data=False,
    ext_modules=[
        Extension(
            "t2t_guard.auditor.formats._native",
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
    extras_require={
        "tensorflow": [
            f"tensorflow==1.15.5; {OLD_PYTHON}",
            f"protobuf==3.20.3; {OLD_PYTHON}",
            f'tensorflow-cpu>=2.15.1,<2.23; {TF2_PYTHON} and platform_machine in "x86_64 AMD64"',
            f'tensorflow>=2.15.1,<2.23; {TF2_PYTHON} and platform_machine not in "x86_64 AMD64"',
        ],
        # Whole stacks, for Python 3.7 and 3.11, since tensor2tensor's own requirements give one that does not import.
        "tensor2tensor": [*pins("tf115", OLD_PYTHON), *pins("tf215", 'python_version == "3.11"')],
        "torch": [TORCH],
        "transformers": [TORCH, f"transformers; {NEW_PYTHON}"],
        "dgl": [f"dgl==1.1.3; {DGL_PYTHON}", "packaging", TORCH],
        "pyg": [TORCH, f"torch-geometric; {NEW_PYTHON}"],
        "formats": [
            # Older releases of pyarrow unpickle from files, or cannot verify page checksums.
            f"pyarrow>=15; {NEW_PYTHON}",
            'array-record>=0.8.1; python_version >= "3.10" and '
            '(sys_platform == "linux" or sys_platform == "darwin" and platform_machine == "arm64")',
            'backports.zstd; python_version >= "3.10" and python_version < "3.14"',
        ],
        "tokenizers": ["sentencepiece", "tokenizers"],
        "keras": ["h5py>=2.10"],  # To read a .keras checkpoint.
        "beam": ["apache-beam>=2.48"],
        "s3": ["s3fs>=2023.1"],
        "gcs": ["gcsfs>=2023.1"],
    },
    entry_points={
        "console_scripts": [
            "t2t-audit = t2t_guard.cli:main",
            "t2t-guard = t2t_guard.t2t.launcher:main",
        ]
    },
)
