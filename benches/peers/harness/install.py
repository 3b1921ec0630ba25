"""Builds and installs what the contestants need."""

import os
import platform
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
REPOSITORY = ROOT.parents[1]
CACHE = Path(os.environ.get("PEERBENCH_CACHE", "~/.cache/peerbench")).expanduser().resolve()

PEERS = CACHE / "target/release"
EXAMPLES = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target") / "release/examples"
TEMPORAL = CACHE / "temporal/bin/temporal"
RESTATE_PACKAGE = f"@restatedev/restate-server-linux-{'arm64' if platform.machine() == 'aarch64' else 'x64'}"
RESTATE = CACHE / "restate/node_modules" / RESTATE_PACKAGE / "bin/restate-server"
# Root runs PostgreSQL as `nobody`, who cannot read root's cache.
POSTGRES = Path("/var/tmp/peerbench-postgres/bin") if os.getuid() == 0 else CACHE / "postgres/bin"


def call(*command: str | Path, cwd: Path = ROOT) -> None:
    subprocess.run(command, cwd=cwd, stdout=sys.stderr, check=True)


def build_peers() -> None:
    # rig declares a newer compiler than it needs.
    flags = ("--release", "--locked", "--ignore-rust-version")
    call("cargo", "build", *flags, "--target-dir", PEERS.parent, cwd=ROOT / "rust")


def build_greenroom(example: str) -> None:
    features = ("--no-default-features", "--features", "sled,sqlite")
    call("cargo", "build", "--locked", "--profile", "bench", "--example", example, *features, cwd=REPOSITORY)


def require(*programs: Path) -> None:
    if missing := [str(program) for program in programs if not program.exists()]:
        sys.exit(f"not built: {', '.join(missing)}; run again without --no-build")


def python(name: str) -> Path:
    """The interpreter of the virtual environment that `venv` makes."""
    return CACHE / f"venv-{name}/bin/python"


def venv(name: str) -> None:
    folder, pins = python(name).parents[1], ROOT / f"requirements/{name}.txt"
    stamp = folder / "installed.txt"
    if not stamp.exists() or stamp.read_text() != pins.read_text():
        call(sys.executable, "-m", "venv", "--clear", folder)
        call(python(name), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--requirement", pins)
        stamp.write_text(pins.read_text())


def conda(package: str, program: Path) -> None:
    if not program.exists():
        prefix = program.parents[1]
        call("micromamba", "create", "--quiet", "--yes", "--prefix", prefix, "--channel", "conda-forge", package)
        call("chmod", "-R", "a+rX", prefix)


def postgres() -> None:
    conda("postgresql=18", POSTGRES / "postgres")


def temporal() -> None:
    conda("temporalio-cli=1.7.0", TEMPORAL)


def restate() -> None:
    # The package for the platform holds only the server. The general one also reports each install to its makers.
    if not RESTATE.exists():
        flags = ("--no-audit", "--no-fund", "--no-update-notifier", "--ignore-scripts")
        call("npm", "install", *flags, "--prefix", CACHE / "restate", f"{RESTATE_PACKAGE}@1.8.1")
