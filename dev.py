"""Set up SteadyCT in .venv, then run its demo, tests, linters or benchmarks.

python3 dev.py demo
python3 dev.py test [pytest's arguments, such as -m slow]
python3 dev.py lint
python3 dev.py benchmark speed | stability | agreement | emphysema | lobes | papers | patches
python3 dev.py benchmark anatomy | airways | registration | pairs | scanner | certainty
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
EXTRAS = {"demo": "cohort,evaluation", "test": "test", "lint": "test,lint", "benchmark": "test"}


def run(program: str, *arguments: str) -> None:
    """Run one of the environment's programs, and stop if it fails."""
    status = subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT)
    if status:
        sys.exit(status)


def install(extras: str) -> None:
    """Install SteadyCT with these extras, unless that was done for this pyproject.toml."""
    version = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()[:12]
    done = ENVIRONMENT / f"installed-{extras}-{version}"
    if not done.exists():
        print(f"Installing SteadyCT into {ENVIRONMENT}. This takes a few minutes.", flush=True)
        if Path(sys.prefix) != ENVIRONMENT:  # a running Python cannot be replaced
            venv.create(ENVIRONMENT, with_pip=True)
        run(
            "python",
            "-m",
            "pip",
            "install",
            "--quiet",
            "--disable-pip-version-check",
            "--editable",
            f".[{extras}]",
        )
        done.touch()


def main(task: str = "", *arguments: str) -> None:
    """Do one of the tasks above."""
    if task not in EXTRAS or (task == "benchmark" and not arguments):
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036 - this script is what an older Python runs
        sys.exit("SteadyCT needs Python 3.11 or newer.")
    install(EXTRAS[task])
    if task == "demo":
        run("steadyct", "demo", *arguments)
    elif task == "test":
        run("pytest", "--numprocesses=2", "--dist=loadfile", "-m", "not slow", *arguments)
    elif task == "benchmark":
        run("python", "-m", f"Testing.benchmarks.{arguments[0]}", *arguments[1:])
    else:
        run("ruff", "check", ".")
        run("ruff", "format", "--check", ".")
        run("mypy")
        run("lint-imports")


if __name__ == "__main__":
    main(*sys.argv[1:])
