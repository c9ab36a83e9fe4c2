from types import SimpleNamespace

import torch

from thoraxnet.common.runs.scheduling import capacity
from thoraxnet.common.runs.scheduling.capacity import GIB, MemoryNeeds, plan_workers


def machine(monkeypatch, cores, memory, *gpus):
    monkeypatch.setattr(capacity, "threads_here", lambda: cores)
    monkeypatch.setattr(capacity, "memory_here", lambda: memory * GIB)
    monkeypatch.setattr(capacity, "accelerator_for", lambda _: "cuda" if gpus else "cpu")
    monkeypatch.setattr(capacity, "is_exclusive", lambda _: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
    sizes = [SimpleNamespace(total_memory=size * GIB) for size in gpus]
    monkeypatch.setattr(torch.cuda, "get_device_properties", sizes.__getitem__)


def workers(gib, asked=None, devices=1):
    found = plan_workers(
        MemoryNeeds(gib * GIB, 0, 0), 5, asked, {"accelerator": "auto", "devices": devices}
    )
    return [(worker.threads, worker.gpu) for worker in found.workers]


def test_memory_limits_the_folds_and_the_cores_are_shared_out(monkeypatch):
    machine(monkeypatch, 16, 16)
    assert workers(0) == [(3, None)] * 5
    assert workers(3) == [(8, None)] * 2
    assert workers(20) == [(16, None)]
    assert workers(20, asked=4) == [(4, None)] * 4


def test_folds_spread_over_the_gpus_before_they_share_one(monkeypatch):
    machine(monkeypatch, 8, 128, 12, 24)
    assert [gpu for _, gpu in workers(4)] == [0, 1, 1]
    assert [gpu for _, gpu in workers(30)] == [0, 1]
    assert [gpu for _, gpu in workers(4, devices=[1])] == [1, 1]
