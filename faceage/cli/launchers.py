"""The GPUs that a launcher leases to a job, and the Ray instance that the jobs run on."""

import atexit
import logging
import os
import secrets
import shutil
import site
import sys
import tempfile
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import OmegaConf

from faceage.cli.terminal import fail


def slurm_gpus(device: str, devices: int) -> int | None:
    """A GPU for each of the job's devices, or no lease if the job runs on something else."""
    if device.startswith("cuda:"):
        fail(f"A launcher chooses each job's GPUs, so pass device=cuda and not {device}.")
    return int(devices) if device in ("auto", "cuda") else None


def ray_gpus(device: str, devices: int) -> int:
    """The same, but `auto` leases none where Ray has none. This machine's own do not count."""
    import ray

    if device == "auto" and not (ray.is_initialized() and ray.cluster_resources().get("GPU")):
        return 0
    return slurm_gpus(device, devices) or 0


class RayConnection(Callback):
    """Join the cluster that the user names, or start a Ray that talks only to this machine.

    Hydra's launcher then finds Ray running. Left to connect, it passes options that a cluster
    refuses.
    """

    def on_multirun_start(self, config: Any, **_: Any) -> None:
        """Hydra calls this before it makes the launcher."""
        settings = config.hydra.launcher.ray
        options: Any = OmegaConf.to_container(settings.init, resolve=True)
        address = options.pop("address", None) or os.environ.get("RAY_ADDRESS", "local")
        options = {"logging_level": logging.WARNING} | options
        try:
            if address == "local":
                _start_private(options)
            else:
                import ray

                ray.init(address, ignore_reinit_error=True, **options)
        except Exception as error:  # Hydra would only warn, and start Ray with its defaults
            fail(f"Ray could not be started or joined: {error}")
        _require_room(settings.remote, can_grow=address != "local")


def _start_private(options: dict[str, Any]) -> None:
    # The second setting keeps Ray on loopback, on Linux too. Both are read on import.
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex())  # Ray's own would be in `home`
    import ray

    if ray.is_initialized():
        return
    # Even with statistics off, Ray asks the clouds' metadata servers where it is running,
    # unless this file is in its home folder. The jobs get the real home back.
    home, real_home = tempfile.mkdtemp(prefix="faceage-ray-"), str(Path.home())
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    private: dict[str, Any] = {
        "include_dashboard": False,
        "runtime_env": {"env_vars": {"HOME": real_home}},
    }
    os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=home)
    try:
        ray.init("local", **private | options)
    finally:
        os.environ["HOME"] = real_home


def _require_room(remote: Any, can_grow: bool) -> None:
    """A job that fits no node waits forever, unless a cluster adds one."""
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cores, gpus = remote.num_cpus, remote.num_gpus
    if any(node.get("CPU", 0) >= cores and node.get("GPU", 0) >= gpus for node in nodes):
        return
    problem = (
        f"A job needs {cores:g} cores and {gpus:g} GPUs, and no Ray node has that. Lower "
        "hydra.launcher.ray.remote.num_cpus or trainer.devices, or pass device=cpu."
    )
    if not can_grow:
        fail(problem)
    print(f"{problem} Waiting for the cluster to add a node.", file=sys.stderr)
