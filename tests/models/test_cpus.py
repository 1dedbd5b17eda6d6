import os

import pytest

from shared.errors import ConfigError
from shared.models.cpus import has_bf16, threads_per_worker

V2 = {"proc/self/cgroup": "0::/pod/box", "sys/fs/cgroup/pod/box/cpu.max": "max 100000"}
V1 = {"proc/self/cgroup": "5:memory:/box\n4:cpu,cpuacct:/box", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000"}


@pytest.fixture(autouse=True)
def host_with_64_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("TORCH_NUM_THREADS", raising=False)


@pytest.mark.parametrize(
    ("files", "workers", "threads"),
    [
        ({}, 4, 16),
        (V2, 1, 64),
        (V2 | {"sys/fs/cgroup/pod/box/cpu.max": "200000 100000"}, 2, 1),
        (V2 | {"sys/fs/cgroup/pod/cpu.max": "450000 100000"}, 1, 4),
        (V2 | {"sys/fs/cgroup/cpu.max": "50000 100000"}, 3, 1),
        (V1 | {"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "200000"}, 2, 1),
        (V1 | {"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1"}, 2, 32),
    ],
)
def test_workers_share_what_affinity_and_the_cgroup_allow(tmp_path, files, workers, threads):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert threads_per_worker(workers, root=tmp_path) == threads


def test_the_operator_has_the_last_word(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert threads_per_worker(8) == 3
    monkeypatch.setenv("TORCH_NUM_THREADS", "5")
    assert threads_per_worker(8) == 5
    monkeypatch.setenv("TORCH_NUM_THREADS", "many")
    with pytest.raises(ConfigError, match="TORCH_NUM_THREADS"):
        threads_per_worker()


@pytest.mark.parametrize(("flags", "expected"), [("avx2 avx512_vnni", False), ("avx512f avx512_bf16 amx_bf16", True)])
def test_bf16_is_read_from_the_cpus_flags(tmp_path, flags, expected):
    assert not has_bf16(root=tmp_path)
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/cpuinfo").write_text(f"processor\t: 0\nflags\t\t: fpu {flags}\n")
    assert has_bf16(root=tmp_path) is expected
