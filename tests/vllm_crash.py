"""Loaded inside vLLM's engine core, through the engine argument `scheduler_cls`."""

import os
import signal
from pathlib import Path

from vllm.v1.core.sched.scheduler import Scheduler


class KilledOnce(Scheduler):
    """Lists each core that gets a request in the file `additional_config["cores"]`, and kills the first."""

    listed = False

    def add_request(self, request):
        if not self.listed:
            self.listed = True
            cores = Path(self.vllm_config.additional_config["cores"])
            first = not cores.exists()
            with cores.open("a") as file:
                print(os.getpid(), os.getppid(), file=file)
            if first:
                os.kill(os.getpid(), signal.SIGKILL)
        super().add_request(request)
