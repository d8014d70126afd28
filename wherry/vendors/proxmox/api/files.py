"""Files in a node's storage: downloading, pulling, finding and deleting them."""

import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass

from wherry.errors import Permanent, WherryError
from wherry.net.addresses import check_address, parse_url
from wherry.resources.objects import Object
from wherry.resources.proxmox_images import Image
from wherry.util.waiting import Pause
from wherry.vendors.proxmox.api.session import Session, task_path

_FETCHING_TASKS = ("download", "ociregistrypull")
_ALL_TASKS = 1000


def stored_name(filename: str) -> str:
    """What Proxmox makes of the name."""
    return re.sub(r"[^-_.a-zA-Z0-9]", "_", re.split(r"[/\\]", filename)[-1])


def check_url(url: str, *, allow_loopback: bool) -> None:
    """Only what the URL itself shows: it is the node that resolves names and follows redirects."""
    host = parse_url(url, "url").hostname or ""
    with suppress(ValueError):
        address = "127.0.0.1" if host == "localhost" else str(ipaddress.ip_address(host))
        check_address(address, allow_loopback=allow_loopback)


@dataclass(frozen=True)
class Folder:
    """The files of one content type, in one storage, as one node sees them."""

    session: Session
    pause: Pause
    node: str
    storage: str
    content: str

    @property
    def _path(self) -> str:
        return f"nodes/{self.node}/storage/{self.storage}"

    def volume(self, name: str) -> str:
        return f"{self.storage}:{self.content}/{name}"

    async def is_shared(self) -> bool:
        return bool((await self.session.get(f"{self._path}/status")).get("shared"))

    async def listing(self) -> dict[str, Object]:
        """By name."""
        rows = await self.session.get(f"{self._path}/content", content=self.content)
        return {row["volid"].partition("/")[2]: row for row in rows}

    async def find(self, name: str) -> Object | None:
        """Once nothing is being fetched to that name, as by a caller that has died."""
        # Whether the task of a pull has an id is not known.
        while await self._fetching(name.removesuffix(".tar"), or_nameless=name.endswith(".tar")):
            await self.pause(f"{self.volume(name)} to be fetched")
        return (await self.listing()).get(name)

    async def stop_fetching(self, prefix: str) -> None:
        """Only the login's own tasks."""
        # A task's `user` lacks the name of the token, which its UPID has.
        mine = f":{self.session.login.user}:"
        while own := [task for task in await self._fetching(prefix) if mine in task["upid"]]:
            for task in own:
                await self.session.call("delete", task_path(task["upid"]))
            await self.pause(f"the download of {prefix} to stop")

    async def _fetching(self, prefix: str, *, or_nameless: bool = False) -> list[Object]:
        path = f"nodes/{self.node}/tasks"
        return [
            task
            for task in await self.session.get(path, source="active", limit=_ALL_TASKS)
            if task["type"] in _FETCHING_TASKS
            and "endtime" not in task
            and (task["id"].startswith(prefix) if task.get("id") else or_nameless)
        ]

    async def download(self, name: str, image: Image) -> None:
        """If the file exists and the image has a checksum, this only checks the file."""
        try:
            await self.session.run(
                self.pause,
                f"{self.volume(name)} to be fetched",
                "post",
                f"{self._path}/download-url",
                url=image.url,
                content=self.content,
                filename=name,
                checksum=image.checksum,
                compression=image.compression,
                **{
                    "checksum-algorithm": image.checksum_algorithm,
                    "verify-certificates": int(image.verify_certificate),
                },
            )
        except Permanent as error:
            raise (error if error.reason == "TimedOut" else _failed(error)) from None

    async def pull(self, name: str, reference: str) -> None:
        """`name` ends in .tar, which Proxmox adds by itself."""
        what, path = f"image {reference} to be pulled", f"{self._path}/oci-registry-pull"
        params = {"reference": reference, "filename": name.removesuffix(".tar")}
        try:
            await self.session.run(self.pause, what, "post", path, **params)
        except WherryError as error:
            if "not implemented" in error.message:
                raise Permanent("Unsupported", "an OCI image needs Proxmox VE 9.1") from None
            if error.reason == "TaskFailed":
                raise Permanent("PullFailed", f"cannot pull {reference}: {error.message}") from None
            raise

    async def delete(self, name: str) -> None:
        volume = self.volume(name)
        path = f"{self._path}/content/{volume}"
        await self.session.run(self.pause, f"{volume} to be deleted", "delete", path)


def _failed(error: Permanent) -> Permanent:
    # A task's log quotes the URL, which may hold a token.
    return Permanent("DownloadFailed", re.sub(r"https?://\S+", "<url>", error.message))
