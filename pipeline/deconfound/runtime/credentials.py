"""The driver's secrets, which workers receive in memory: Ray stores and lists a runtime environment."""

import os

from deconfound.job import Job

STORAGE_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_EC2_METADATA_DISABLED",
)


def credentials(job: Job) -> dict[str, str]:
    """The variables that a worker needs to reach the models and the storage, where they are set."""
    keys = [model.api_key_env if model.is_endpoint else "HF_TOKEN" for model in job.models.values()]
    return {name: os.environ[name] for name in (*keys, *STORAGE_VARIABLES) if name in os.environ}
