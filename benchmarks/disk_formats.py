#!/usr/bin/python3
"""Compares the formats in which workspaces' files could be stored. docs/storage.md has the result.

Run it as root: scripts/with-docker unshare --mount benchmarks/disk_formats.py
It needs e2fsprogs, xfsprogs, btrfs-progs and 6 GiB in $TMPDIR. Without $DOCKER_HOST it leaves out `docker commit`.
"""

import io
import itertools
import os
import random
import resource
import statistics
import subprocess
import tarfile
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

ROUNDS, FILES, FILE_BYTES, FORKS, CHAIN = 5, 20_000, 26_214, 100, 1000
STAGE_S = 150  # The time that the forks get, and then the chain.
NUMBERS = itertools.count()
FIGURES: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def new_folder(parent: Path) -> Path:
    (folder := parent / str(next(NUMBERS))).mkdir()
    return folder


def mount_image(image: Path, folder: Path, options: str) -> None:
    device = run("losetup", "--find", "--show", "--direct-io=on", "--sector-size=4096", image)
    try:
        run("mount", "--no-canonicalize", "-o", options, device, folder)
    finally:
        run("losetup", "--detach", device)  # Takes effect at the unmount.


@contextmanager
def volume(parent: Path, *mkfs: str) -> Iterator[Path]:
    folder = new_folder(parent)
    run("truncate", "--size=64G", image := folder.with_suffix(".volume"))
    run(*mkfs, image)
    mount_image(image, folder, "discard")
    try:
        yield folder
    finally:
        run("umount", "--recursive", "--lazy", folder)


class Folders:
    """Plain folders on the host's file system, with no cap: what Docker's overlay2 driver writes to."""

    def __init__(self, name: str, home: Path) -> None:
        self.name, self.home = name, home

    def create(self) -> Path:
        return new_folder(self.home)

    def drop(self, disk: Path) -> None:
        run("rm", "-r", disk)

    def fork(self, disk: Path) -> Path:
        """Returns a mounted copy of a disk that stays in use."""
        run("cp", "-a", f"{disk}/.", copy := self.create())
        return copy


class Ext4Images(Folders):
    OPTIONS = "discard,noinit_itable,no_prefetch_block_bitmaps"

    def create(self) -> Path:
        disk = new_folder(self.home)
        run("mke2fs", "-q", "-t", "ext4", "-m0", "-N200000", "-J", "size=16", "-O", "sparse_super2,^resize_inode", "-E",
            "lazy_itable_init=1,lazy_journal_init=1,nodiscard,num_backup_sb=0", disk.with_suffix(".ext4"), "10G")
        mount_image(disk.with_suffix(".ext4"), disk, self.OPTIONS)
        return disk

    def drop(self, disk: Path) -> None:
        run("umount", "--no-canonicalize", disk)
        disk.with_suffix(".ext4").unlink()

    def fork(self, disk: Path) -> Path:
        copy = new_folder(self.home)
        run("fsfreeze", "--freeze", disk)
        try:
            run("cp", "--reflink=auto", disk.with_suffix(".ext4"), copy.with_suffix(".ext4"))
        finally:
            run("fsfreeze", "--unfreeze", disk)
        mount_image(copy.with_suffix(".ext4"), copy, self.OPTIONS)
        return copy


class Subvolumes(Folders):
    def create(self) -> Path:
        run("btrfs", "subvolume", "create", disk := self.home / str(next(NUMBERS)))
        run("btrfs", "qgroup", "limit", "10G", disk)
        return disk

    def drop(self, disk: Path) -> None:
        run("btrfs", "subvolume", "delete", disk)

    def fork(self, disk: Path) -> Path:
        run("btrfs", "subvolume", "snapshot", disk, copy := self.home / str(next(NUMBERS)))
        return copy


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@contextmanager
def timed(figure: str, name: str) -> Iterator[None]:
    start, cpu = time.perf_counter(), children_cpu_s()
    yield
    FIGURES[f"{figure}, ms"][name].append(1000 * (time.perf_counter() - start))
    FIGURES[f"{figure}, commands' CPU ms"][name].append(1000 * (children_cpu_s() - cpu))


def make_tar(path: Path) -> None:
    content = random.Random(1)
    with tarfile.open(path, "w") as archive:
        for number in range(FILES):
            entry = tarfile.TarInfo(f"{number // 100}/{number}")
            entry.size = FILE_BYTES
            archive.addfile(entry, io.BytesIO(content.randbytes(FILE_BYTES)))


def unpack(store: Folders, disk: Path, tar: Path) -> None:
    lower, merged, upper, work = new_folder(tar.parent), new_folder(tar.parent), new_folder(disk), new_folder(disk)
    run("mount", "-t", "overlay", "-o", f"lowerdir={lower},upperdir={upper},workdir={work}", "overlay", merged)
    with timed("tar through an overlay", store.name):
        run("tar", "-xf", tar, "-C", merged)
    with timed("syncfs after it", store.name):
        run("sync", "--file-system", merged)
    run("umount", merged)


def measure_round(store: Folders, tar: Path, with_fork: bool) -> None:
    with timed("create", store.name):
        disk = store.create()
    with timed("100 synced writes of 4 KiB", store.name):
        run("dd", "if=/dev/zero", f"of={disk}/log", "bs=4k", "count=100", "oflag=dsync", "status=none")
    unpack(store, disk, tar)
    if with_fork:
        with timed("snapshot and mount", store.name):
            copy = store.fork(disk)
        store.drop(copy)
    with timed("drop", store.name):
        store.drop(disk)
    run("sync", "--file-system", store.home)


def until_time_is_up(count: int) -> Iterator[int]:
    deadline = time.monotonic() + STAGE_S
    return itertools.takewhile(lambda _: time.monotonic() < deadline, range(count))


def measure_forks(store: Folders, tar: Path) -> None:
    unpack(store, disk := store.create(), tar)
    forks = []
    for _ in until_time_is_up(FORKS):
        with timed("one of many forks", store.name):
            forks.append(store.fork(disk))
    FIGURES[f"forks made, of {FORKS}"][store.name].append(len(forks))
    for fork in forks:
        store.drop(fork)
    link = 0
    for link in until_time_is_up(CHAIN):
        (disk / f"link-{link}").write_text("changed")
        with timed(f"a snapshot in a chain, links {link // 250 * 250 + 1} to {link // 250 * 250 + 250}", store.name):
            child = store.fork(disk)
        if isinstance(store, Ext4Images):
            run("umount", "--no-canonicalize", disk)  # A snapshot at rest is only its image.
        disk = child
    FIGURES[f"links made, of {CHAIN}"][store.name].append(link + 1)


def measure_docker_commit(tar: Path) -> None:
    run("docker", "run", "--name=files", "--network=none", f"--volume={tar}:/files.tar:ro", "sandfleet-test:bookworm",
        "tar", "-xf", "/files.tar", "-C", "/opt")
    run("sync", "--file-system", tar)
    with timed("docker commit", "host folder"):
        run("docker", "commit", "files")
    run("docker", "rm", "files")


def print_medians(names: list[str]) -> None:
    print("| Median |", " | ".join(names), "|")
    for figure, samples in FIGURES.items():
        cells = (f"{statistics.median(samples[name]):.0f}" if name in samples else "" for name in names)
        print(f"| {figure} |", " | ".join(cells), "|", flush=True)
    FIGURES.clear()


def main() -> None:
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        make_tar(tar := home / "files.tar")
        xfs = stack.enter_context(volume(home, "mkfs.xfs", "-q", "-s", "size=4096", "-l", "size=64m"))
        btrfs = stack.enter_context(volume(home, "mkfs.btrfs", "-q", "--metadata=single"))
        run("btrfs", "quota", "enable", btrfs)
        in_volumes = [Ext4Images("ext4 in XFS", xfs), Subvolumes("btrfs", btrfs)]
        stores = [Folders("host folder", home), Ext4Images("ext4 on host", home), *in_volumes]
        names = [store.name for store in stores]
        for number in range(ROUNDS):
            for store in random.Random(number).sample(stores, len(stores)):
                measure_round(store, tar, with_fork=number == 0 or store in in_volumes)
        if "DOCKER_HOST" in os.environ:
            measure_docker_commit(tar)
        print_medians(names)
        for store in in_volumes:
            measure_forks(store, tar)
        print_medians(names)


if __name__ == "__main__":
    main()
