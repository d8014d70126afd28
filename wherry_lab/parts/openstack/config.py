"""OpenStack's configuration files. Its processes run in the folder that holds them."""

import base64
import configparser
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path

from wherry_lab.base import LOOPBACK, Object

REGION = "RegionOne"
SERVICES = {
    "keystone": ("identity", "/v3"),
    "placement": ("placement", ""),
    "glance": ("image", ""),
    "neutron": ("network", ""),
    "cinder": ("block-storage", "/v3"),
    "nova": ("compute", "/v2.1"),
}
"""Each project's type and path in the catalog."""


def database(name: str) -> str:
    # Relative, because Nova stores these in a database that is copied from lab to lab.
    return f"sqlite:///{name}.db?timeout=60"


def file_of(service: str) -> str:
    return "glance-api.conf" if service == "glance" else f"{service}.conf"


def environment(folder: Path) -> dict[str, str]:
    return {f"OS_{name.upper()}_CONFIG_DIR": str(folder) for name in SERVICES} | {
        "OS_NOVA_CONFIG_FILES": "nova-paste.ini;nova.conf",
        "OS_NEUTRON_CONFIG_FILES": "neutron.conf",
        "OS_CINDER_DISABLE_EVENTLET_PATCHING": "true",
        "HOME": str(folder),
        "TMPDIR": str(folder / "tmp"),
    }


def admin_login(keystone_port: int, password: str) -> dict[str, str]:
    return {
        "auth_url": f"http://{LOOPBACK}:{keystone_port}/v3",
        "username": "admin",
        "password": password,
        "project_name": "admin",
        "user_domain_id": "default",
        "project_domain_id": "default",
    }


def write(folder: Path, venv: Path, login: Mapping[str, str]) -> None:
    for name in ("tmp", "keys", *SERVICES):
        (folder / name).mkdir(mode=0o700, parents=True, exist_ok=True)
    for index in "01":
        (folder / "keys" / index).write_bytes(base64.urlsafe_b64encode(secrets.token_bytes(32)))
    shutil.copy(venv / "etc/nova/api-paste.ini", folder / "nova-paste.ini")
    # Neutron finds a driver only through a distribution's entry points.
    info = folder / "plugins/lab_network-1.dist-info"
    info.mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text("Name: lab_network\nVersion: 1\n")
    entry = "[neutron.ml2.mechanism_drivers]\nlab = lab_network:Driver\n"
    (info / "entry_points.txt").write_text(entry)

    client = {"auth_type": "password", "region_name": REGION, **login}
    for name, own in _own(folder, venv / "etc", client).items():
        parser = configparser.ConfigParser(interpolation=None)
        parser.read_dict(_common(folder / name, client))
        parser.read_dict(own)
        with (folder / file_of(name)).open("w") as file:
            parser.write(file)


def _sqlite(name: str) -> Object:
    return {"connection": database(name), "sqlite_synchronous": False}


def _common(state: Path, client: Object) -> Object:
    return {
        "DEFAULT": {"transport_url": "fake:/", "state_path": state, "my_ip": LOOPBACK},
        "database": _sqlite(state.name),
        "oslo_concurrency": {"lock_path": state},
        "oslo_messaging_notifications": {"driver": "noop"},
        "oslo_middleware": {"enable_proxy_headers_parsing": True},
        "keystone_authtoken": client
        | {
            "www_authenticate_uri": client["auth_url"],
            "service_token_roles": "admin",
            "service_token_roles_required": True,
        },
        "service_user": client | {"send_service_user_token": True},
    }


def _own(folder: Path, etc: Path, client: Object) -> dict[str, Object]:
    keys = {"key_repository": folder / "keys"}
    return {
        "keystone": {
            "fernet_tokens": keys,
            "fernet_receipts": keys,
            "credential": keys,
            "identity": {"password_hash_rounds": 4},
        },
        "placement": {
            "placement_database": _sqlite("placement") | {"sync_on_startup": True},
            "api": {"auth_strategy": "keystone"},
        },
        "glance": {
            "DEFAULT": {"enabled_backends": "images:file"},
            "paste_deploy": {
                "flavor": "keystone",
                "config_file": etc / "glance/glance-api-paste.ini",
            },
            "glance_store": {"default_backend": "images"},
            **{
                store: {"filesystem_store_datadir": folder / "glance" / store}
                for store in ("images", "os_glance_staging_store", "os_glance_tasks_store")
            },
        },
        "neutron": {
            "DEFAULT": {
                "core_plugin": "ml2",
                "api_paste_config": etc / "neutron/api-paste.ini",
                "rpc_workers": 0,
                "dhcp_agent_notification": False,
                "notify_nova_on_port_data_changes": False,
                "notify_nova_on_port_status_changes": False,
            },
            "ml2": {
                "mechanism_drivers": "lab",
                "extension_drivers": "port_security",
                **dict.fromkeys(
                    ("type_drivers", "tenant_network_types", "project_network_types"), "local"
                ),
            },
        },
        "cinder": {
            "DEFAULT": {
                "host": "lab",
                "enabled_backends": "folder",
                "auth_strategy": "keystone",
                "api_paste_config": etc / "cinder/api-paste.ini",
                "resource_query_filters_file": etc / "cinder/resource_filters.json",
                "glance_catalog_info": "image:glance:internalURL",
                "scheduler_driver_init_wait_time": 1,
            },
            "folder": {
                "volume_driver": "lab_storage.Driver",
                "nas_host": LOOPBACK,
                "nas_share_path": "/lab",
                "nas_secure_file_operations": False,
                "nas_secure_file_permissions": False,
                "nfs_snapshot_support": True,
            },
            "nova": client | {"interface": "internal"},
        },
        "nova": {
            "DEFAULT": {
                "host": "lab",
                "compute_driver": "lab_hypervisor.Driver",
                "vif_plugging_timeout": 0,
                "vif_plugging_is_fatal": False,
            },
            "api_database": _sqlite("nova_api"),
            "vnc": {"enabled": False},
            "placement": client,
            "neutron": client,
            "cinder": client | {"catalog_info": "block-storage::internalURL"},
        },
    }
