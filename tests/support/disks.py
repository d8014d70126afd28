"""Disk images for tests, made and judged by qemu-img."""

import random
import subprocess

from tests.support.needs import need_program


def qemu_img(*args):
    subprocess.run([need_program("qemu-img"), *map(str, args)], check=True, capture_output=True)


def raw_disk(path, size, writes):
    with path.open("wb") as file:
        file.truncate(size)
        for offset, length in writes:
            file.seek(offset % size)
            file.write(random.Random(offset).randbytes(min(length, size - offset % size)))
    return path


def converted(raw, driver, *options):
    target = raw.with_name(f"{raw.stem}.{driver}")
    qemu_img("convert", "-f", "raw", "-O", driver, *options, raw, target)
    return target
