"""One OpenStack login, and the translation of what can go wrong in it. Blocking."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import requests
from keystoneauth1 import exceptions as keystone
from keystoneauth1.identity import v3
from keystoneauth1.session import Session
from openstack import exceptions as sdk
from openstack.connection import Connection
from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool

from wherry.errors import Permanent, Transient
from wherry.kube.secrets import Credentials
from wherry.net.addresses import parse_url
from wherry.net.dialer import DialedConnection, Dialer
from wherry.resources.sources import OpenstackSourceSpec

REFUSED = "OpenstackRefused"
OVER_QUOTA = "QuotaExceeded"


class _Pool(HTTPConnectionPool):
    ConnectionCls = DialedConnection


class _Guarded(HTTPAdapter):
    """Connects through our dialer, because the catalog and redirects can lead anywhere."""

    def __init__(self, dialer: Dialer) -> None:
        super().__init__()
        self._dialer = dialer
        self._pools: dict[tuple[str, str], _Pool] = {}

    def get_connection_with_tls_context(self, request: Any, *_: Any, **__: Any) -> _Pool:
        parts = parse_url(request.url, "an address that OpenStack gave")
        key, tls = (parts.scheme, parts.netloc), parts.scheme == "https"
        if key not in self._pools:
            port = parts.port or (443 if tls else 80)
            self._pools[key] = _Pool(parts.hostname or "", port, dialer=self._dialer, tls=tls)
        return self._pools[key]

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()


class Cloud:
    """Its token is renewed when it expires or is refused."""

    def __init__(self, spec: OpenstackSourceSpec, credentials: Credentials, dialer: Dialer) -> None:
        self.dialer = dialer
        self._http = requests.Session()
        self._http.trust_env = False
        for scheme in ("http://", "https://"):
            self._http.mount(scheme, _Guarded(dialer))
        self.session = Session(
            _login(spec.endpoint, credentials),
            self._http,
            timeout=dialer.timeout,
            app_name="wherry",
        )
        self._region = spec.region or None
        self._connection = Connection(session=self.session, region_name=self._region)

    @property
    def nova(self) -> Any:
        return self._connection.compute

    @property
    def cinder(self) -> Any:
        return self._connection.block_storage

    @property
    def glance(self) -> Any:
        return self._connection.image

    @property
    def neutron(self) -> Any:
        return self._connection.network

    def log_in(self) -> None:
        """Cinder is not asked for: a cloud whose servers all boot from images may have none."""
        catalog = self.session.auth.get_access(self.session).service_catalog
        for service in ("compute", "image", "network"):
            found = catalog.get_endpoints_data(service, "public", self._region).get(service)
            if not found:
                known = catalog.get_endpoints_data("compute", "public").get("compute", [])
                regions = (
                    ", ".join(sorted({endpoint.region_name or "" for endpoint in known})) or "none"
                )
                where = f" in region {self._region}" if self._region else ""
                message = f"the catalog has no public {service} endpoint{where}"
                raise Transient("NoEndpoint", f"{message}; check spec.region (known: {regions})")
            if len({endpoint.region_name for endpoint in found}) > 1:
                raise Transient("NoEndpoint", "the cloud has several regions; set spec.region")

    def close(self) -> None:
        self._connection.close()
        self._http.close()


def _login(endpoint: str, credentials: Credentials) -> Any:
    url = endpoint.rstrip("/").removesuffix("/v3") + "/v3"
    given = credentials.values
    if given.get("application_credential_id") or given.get("application_credential_secret"):
        keys = ("application_credential_id", "application_credential_secret")
        return v3.ApplicationCredential(url, **{key: credentials.require(key) for key in keys})
    return v3.Password(
        url,
        **{key: credentials.require(key) for key in ("username", "password", "project_name")},
        **{
            key: given.get(key) or credentials.require("domain_name")
            for key in ("user_domain_name", "project_domain_name")
        },
    )


@contextmanager
def translated(host: str) -> Iterator[None]:
    try:
        yield
    except keystone.HttpError as error:
        raise _refusal(host, error.http_status, error.message) from None
    except sdk.HttpException as error:
        raise _refusal(host, error.status_code, error.details) from None
    except (keystone.ConnectionError, requests.RequestException) as error:
        raise Transient("Unreachable", f"OpenStack did not answer: {_short(error)}") from None
    except (keystone.ClientException, sdk.SDKException) as error:
        raise Transient("OpenstackFault", f"OpenStack at {host}: {_short(error)}") from None


def _refusal(host: str, status: int, details: object) -> Permanent | Transient:
    said = f"OpenStack at {host} answered {status}: {_short(details)}"
    match status:
        case 401:
            return Transient("LoginFailed", f"{host} refused the login; check the Secret")
        case 403:
            return Permanent("NoPermission", f"{said}; give the user the member role")
        case 413:
            # Other imports may be about to give their share back.
            return Transient(OVER_QUOTA, said)
    return Transient(REFUSED if status == 400 else "OpenstackFault", said)


def _short(text: object) -> str:
    return " ".join(str(text).split())[:300]
