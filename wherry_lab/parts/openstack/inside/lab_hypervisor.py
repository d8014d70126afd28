# mypy: disable-error-code="import-not-found, misc"
"""Nova's fake hypervisor, with root disks that hold bytes and a word to the lab on power."""

import os
import subprocess
import tempfile
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nova.compute import task_states
from nova.image import glance
from nova.virt import fake


def _tell(instance: Any, what: str) -> None:
    """The lab holds back its answer to make a guest slow."""
    url = f"{os.environ['LAB_POWER_URL']}/{what}"
    urllib.request.urlopen(url, instance.display_name.encode()).close()


def _root_disk(instance: Any) -> Path:
    return Path("nova", f"{instance.uuid}.qcow2")


def _qemu_img(*words: object) -> None:
    subprocess.run(["qemu-img", *map(str, words)], check=True)


class Driver(fake.FakeDriver):
    def spawn(self, context: Any, instance: Any, *args: Any, **kwargs: Any) -> None:
        if instance.image_ref:
            disk = _root_disk(instance)
            with tempfile.NamedTemporaryFile() as base:
                base.writelines(glance.API().download(context, instance.image_ref))
                base.flush()
                # Compressed, as with libvirt's snapshot_compression.
                _qemu_img("convert", "-c", "-O", "qcow2", base.name, disk)
            _qemu_img("resize", "-q", disk, f"{instance.flavor.root_gb}G")
        super().spawn(context, instance, *args, **kwargs)
        _tell(instance, "on")

    def power_off(self, instance: Any, *args: Any, **kwargs: Any) -> None:
        _tell(instance, "stopping")
        super().power_off(instance, *args, **kwargs)
        _tell(instance, "off")

    def power_on(self, context: Any, instance: Any, *args: Any, **kwargs: Any) -> None:
        _tell(instance, "on")
        super().power_on(context, instance, *args, **kwargs)

    def snapshot(
        self, context: Any, instance: Any, image_id: str, update_task_state: Callable[..., None]
    ) -> None:
        pending = task_states.IMAGE_PENDING_UPLOAD
        update_task_state(task_state=pending)
        _tell(instance, "snapshot")
        update_task_state(task_state=task_states.IMAGE_UPLOADING, expected_state=pending)
        formats = {"disk_format": "qcow2", "container_format": "bare"}
        with _root_disk(instance).open("rb") as disk:
            glance.API().update(context, image_id, formats, disk, purge_props=False)
