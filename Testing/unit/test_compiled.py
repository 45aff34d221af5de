import os
import subprocess
import sys

from Testing.real_data import REPOSITORY

HELPER = """
from steadyct.compiled import inlined
OFFSET = {}
@inlined
def scaled(x):
    return {} * x
"""
KERNEL = """
from helper import OFFSET, scaled
from steadyct.compiled import kernel
@kernel
def run(x):
    return scaled(x) + OFFSET
print(run(1), len(run.stats.cache_hits))
"""


def test_a_kernel_is_compiled_again_exactly_when_what_it_uses_has_changed(tmp_path):
    (tmp_path / "loop.py").write_text(KERNEL)

    def result_and_cache_hits(offset, factor):
        (tmp_path / "helper.py").write_text(HELPER.format(offset, factor))
        return subprocess.check_output(
            [sys.executable, "-B", "-c", "import loop"],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": str(REPOSITORY)},
            text=True,
        ).strip()

    edits = [(10, 2), (10, 2), (20, 2), (20, 3)]
    assert [result_and_cache_hits(*edit) for edit in edits] == ["12 0", "12 1", "22 0", "23 0"]
