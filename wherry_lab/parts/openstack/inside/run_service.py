# mypy: disable-error-code="import-not-found, import-untyped, untyped-decorator"
"""`run_service.py NAME PORT`: one project's API and workers, in a process that needs no broker."""

import os
import sys
import threading
import traceback
from importlib import import_module
from pathlib import Path
from typing import Any

import sqlalchemy

_WRITES = ("INSERT", "UPDATE", "DELETE", "SAVEPOINT")


@sqlalchemy.event.listens_for(sqlalchemy.Engine, "before_cursor_execute", retval=True)
def _lock_late(_: Any, cursor: Any, statement: str, values: Any, *__: Any) -> tuple[str, Any]:
    """Begin each transaction at its first write.

    SQLite does not wait for the lock in one that has already read: it says "database is locked".
    """
    word = statement.split(maxsplit=1)[0].upper()
    if word in _WRITES and not cursor.connection.in_transaction:
        cursor.execute("BEGIN IMMEDIATE")
    return ("SELECT 1" if word == "BEGIN" else statement), values


def _application(name: str) -> Any:
    return import_module(f"{name}.wsgi.api").application


def _neutron() -> Any:
    from oslo_service import backend

    backend.init_backend(backend.BackendType.THREADING)
    return _application("neutron")


def _cinder() -> Any:
    import_module("cinder.monkey_patch").patch(backend="threading")
    # Threads need no pool of threads, and this one listens on a port of its own choice.
    tpool: Any = import_module("eventlet.tpool")
    tpool.Proxy = lambda wrapped, *_, **__: wrapped
    application = _application("cinder")

    from cinder import privsep, service
    from oslo_concurrency import processutils

    # Every file is the user's own, so nothing goes through sudo.
    privsep.sys_admin_pctxt.set_client_mode(False)
    execute = processutils.execute
    processutils.execute = lambda *words, **how: execute(*words, **how | {"run_as_root": False})
    service.Service.create(binary="cinder-scheduler").start()
    service.Service.create(
        binary="cinder-volume", host="lab@folder", service_name="folder", coordination=True
    ).start()
    return application


def _nova() -> Any:
    application = import_module("nova.wsgi.osapi_compute").application

    import os_vif
    from nova import context, service, virt
    from nova.compute import rpcapi
    from nova.objects.host_mapping import discover_hosts

    # Nova looks for drivers only in its own package.
    virt.__path__.append(str(Path(__file__).parent))
    os_vif.initialize()
    for role in ("conductor", "scheduler"):
        service.Service.create(binary=f"nova-{role}", topic=role).start()
    service.Service.create(
        binary="nova-compute", topic=rpcapi.RPC_TOPIC, topic_alt=rpcapi.RPC_TOPIC_ALT
    ).start()
    discover_hosts(context.get_admin_context())
    return application


def _serve(name: str, port: int) -> None:
    from cheroot.wsgi import Server

    # These two take their file from the command line, the others from the environment.
    sys.argv[1:] = ["--config-file", f"{name}.conf"] if name in ("cinder", "neutron") else []
    special = {"neutron": _neutron, "cinder": _cinder, "nova": _nova}
    application = special[name]() if name in special else _application(name)
    server = Server(("127.0.0.1", port), application, numthreads=24, request_queue_size=128)
    # After a chunked upload, Glance fails the next request on the same connection.
    server.keep_alive_conn_limit = 0
    server.safe_start()


def _end_with_the_lab() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_the_lab, daemon=True).start()
    try:
        _serve(sys.argv[1], int(sys.argv[2]))
    except BaseException:
        traceback.print_exc()
    # A plain exit would wait for the workers' threads.
    os._exit(1)
