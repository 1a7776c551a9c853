"""Start a local Ray instance that talks to nothing but this machine."""

import logging
import os
import secrets
import site
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

from hydra.experimental.callback import Callback
from omegaconf import OmegaConf

from faceage.cli.terminal import fail


class PrivateRay(Callback):
    """Hydra's launcher then finds Ray running. A cluster that the user names is left to it."""

    def on_multirun_start(self, config: Any, **_: Any) -> None:
        options: Any = OmegaConf.to_container(config.hydra.launcher.ray.init, resolve=True)
        if options.pop("address", None) or os.environ.get("RAY_ADDRESS"):
            return
        # The second setting keeps Ray on loopback, on Linux too. Both are read on import.
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
        os.environ.setdefault(
            "RAY_AUTH_TOKEN", secrets.token_hex()
        )  # Ray's own would be in `_home`
        import ray

        # Even with statistics off, Ray asks the clouds' metadata servers where it is running,
        # unless this file is in its home folder. The jobs get the real home back.
        self._home = tempfile.TemporaryDirectory(prefix="faceage-ray-")
        (Path(self._home.name) / "ray_bootstrap_config.yaml").write_text("{}")
        private = {
            "include_dashboard": False,
            "runtime_env": {"env_vars": {"HOME": str(Path.home())}},
        }
        daemons = {"HOME": self._home.name, "PYTHONUSERBASE": site.getuserbase()}
        try:
            with mock.patch.dict(os.environ, daemons):
                ray.init("local", logging_level=logging.WARNING, **private | options)
        except Exception as error:  # Hydra would only warn, and start Ray with its defaults
            fail(f"Ray did not start: {error}")
        cores, asked = ray.cluster_resources()["CPU"], config.hydra.launcher.ray.remote.num_cpus
        if asked > cores:  # the jobs would wait forever
            fail(f"Ray has {cores:g} cores. Lower hydra.launcher.ray.remote.num_cpus from {asked}.")
