"""Send a spec to a cluster through the Ray Jobs API."""

import asyncio
import base64
import json
import os
import sys
import time
import uuid
from typing import Any

from sslvnet.cluster.session import ANSWER_SECONDS, LOOPBACK, QUIET
from sslvnet.errors import Outage, UserError

SPEC_VARIABLE = "SSLVNET_SPEC"


def submitted_spec() -> dict[str, Any]:
    """Inside a submitted job, the spec that came with it."""
    if SPEC_VARIABLE not in os.environ:
        raise UserError("Give the path of a spec.")
    return dict(json.loads(base64.b64decode(os.environ[SPEC_VARIABLE])))


def submit(spec: dict[str, Any], address: str, detach: bool) -> int:
    """Returns the job's exit code. Only the spec is sent: secrets are the cluster's own."""
    if not address.startswith(("http://", "https://")):
        raise UserError(f"{address} is not a dashboard's URL, such as http://HEAD:8265.")
    os.environ.update(QUIET | LOOPBACK | {"RAY_API_SERVER_ADDRESS": address})
    os.environ.setdefault("RAY_AUTH_MODE", "token")
    import aiohttp
    import requests
    from ray.exceptions import AuthenticationError
    from ray.job_submission import JobSubmissionClient

    job_id = f"sslvnet-{spec['job']}-{uuid.uuid4().hex[:8]}"
    trouble = f"Cannot submit to {address}"
    try:
        # Ray's client would wait for ever on a head that has hung.
        requests.get(f"{address.rstrip('/')}/api/version", timeout=ANSWER_SECONDS)
        client = JobSubmissionClient(address)
        client.submit_job(
            entrypoint="sslvnet run",
            submission_id=job_id,
            # Ray expands variables in these values, so the spec travels encoded.
            runtime_env={
                "env_vars": {SPEC_VARIABLE: base64.b64encode(json.dumps(spec).encode()).decode()}
            },
            metadata={"job": spec["job"], "out": spec["out"]},
        )
        print(f"{address.rstrip('/')}/#/jobs/{job_id}", flush=True)
        trouble = f"Lost sight of {job_id}, which may still be running, at {address}"
        return 0 if detach else _follow(client, job_id)
    except AuthenticationError as error:
        raise UserError(
            f"{address} refused the request: set RAY_AUTH_TOKEN or RAY_AUTH_TOKEN_PATH to the cluster's token."
        ) from error
    except (requests.ConnectionError, requests.Timeout) as error:
        raise Outage(f"{trouble}: the Ray head does not answer.") from error
    except (OSError, RuntimeError, aiohttp.ClientError) as error:
        raise Outage(f"{trouble}: {error}") from error


def _follow(client: Any, job_id: str) -> int:
    asyncio.run(_stream_logs(client, job_id))
    while not (job := client.get_job_info(job_id)).status.is_terminal():
        time.sleep(1)
    if job.status != "SUCCEEDED" and not job.driver_exit_code:
        print(job.message, file=sys.stderr)
    return 0 if job.status == "SUCCEEDED" else max(job.driver_exit_code or 1, 1)


async def _stream_logs(client: Any, job_id: str) -> None:
    async for text in client.tail_job_logs(job_id):
        print(text, end="", flush=True)
