"""Connecting to Temporal."""

import re

from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.runtime import Runtime

from wherry.errors import Permanent, Transient
from wherry.temporal.converter import DATA_CONVERTER

# The SDK gives only the debug text of a Rust error.
_CAUSES = (
    ("InvalidCertificate", "its certificate is not trusted: check TEMPORAL_TLS_SERVER_*"),
    ("Unauthenticated|PermissionDenied", "it refuses the credentials: check TEMPORAL_API_KEY"),
    ("ConnectionRefused|dns error", "check TEMPORAL_ADDRESS"),
)
_NO_ANSWER = "check TEMPORAL_ADDRESS, TEMPORAL_TLS and TEMPORAL_TLS_CLIENT_*"


async def connect_to_temporal(runtime: Runtime | None = None) -> Client:
    """Connect as Temporal's standard environment variables and profiles say."""
    try:
        config = ClientConfig.load_client_connect_config()
    except OSError as error:
        message = f"cannot read {error.filename}: {error.strerror}; check TEMPORAL_TLS_*"
        raise Permanent("BadTemporalConfig", message) from None
    except (ValueError, RuntimeError) as error:
        raise Permanent("BadTemporalConfig", f"Temporal's settings: {error}") from None
    address = config.setdefault("target_host", "localhost:7233")
    try:
        return await Client.connect(**config, data_converter=DATA_CONVERTER, runtime=runtime)
    except ValueError as error:
        raise Permanent("BadTemporalConfig", f"Temporal's settings: {error}") from None
    except RuntimeError as error:
        cause = next((text for sign, text in _CAUSES if re.search(sign, str(error))), _NO_ANSWER)
        message = f"cannot reach Temporal at {address}; {cause}"
        raise Transient("TemporalUnreachable", message) from error
