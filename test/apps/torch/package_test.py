"""The installed package, in new interpreters."""

import importlib.metadata
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import rondo_torch
import torch
import torch.distributed as dist
from ranks import run
from rondo_torch import _loading

EXAMPLE = Path(__file__).parents[3] / "apps/torch/examples/train.py"


def torchrun(ranks, *arguments):
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command += [f"--nproc-per-node={ranks}", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)


def test_the_example_learns_and_matches_gloo():
    def losses(backend):
        job = torchrun(4, EXAMPLE, "--backend", backend, "--steps", 30)
        assert job.returncode == 0, job.stderr
        return [float(each) for each in re.findall(r"loss (\S+)", job.stdout)]

    ours = losses("rondo")
    assert len(ours) == 30
    assert ours[-1] < 0.7 * ours[0]
    assert ours == pytest.approx(losses("gloo"), rel=1e-5)


@pytest.mark.skipif(not hasattr(dist, "_reconfigure"), reason="before PyTorch 2.14, a group cannot change its size")
def test_the_elastic_example_loses_a_rank_gains_one_and_converges():
    command = [sys.executable, EXAMPLE.with_name("elastic.py")]
    job = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert job.returncode == 0, job.stderr
    assert "going on with the ranks [None, 0, 1]" in job.stdout
    assert float(re.search(r"finished on 3 ranks with loss (\S+)", job.stdout)[1]) < 1e-6


def test_the_metadata_pins_pytorch():
    assert importlib.metadata.requires("rondo-torch") == [f"torch=={importlib.metadata.version('torch')}"]


def test_an_uncaught_exception_reaches_the_other_ranks(tmp_path):
    script = """if True:
        import sys, torch, torch.distributed as dist
        assert "rondo_torch._native" not in sys.modules
        dist.init_process_group("rondo", sys.argv[1], world_size=2, rank=int(sys.argv[2]))
        if dist.get_rank() == 1:
            raise KeyError("no such layer")
        dist.barrier()"""
    command = [sys.executable, "-c", script, f"file://{tmp_path}/store"]
    ranks = [subprocess.Popen([*command, rank], stderr=subprocess.PIPE, text=True) for rank in "01"]
    errors = [each.communicate(timeout=120)[1] for each in ranks]
    assert [each.returncode for each in ranks] == [1, 1]
    assert re.search(r"DistBackendError: rank 1 .* aborted: uncaught KeyError\('no such layer'\)", errors[0])


def test_another_version_of_torch_is_refused(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "9.9.9")
    with pytest.raises(RuntimeError, match=r"built for PyTorch 2\..*, but this is 9\.9\.9"):
        _loading.load()


def test_the_entry_point_never_raises(monkeypatch):
    monkeypatch.delattr(dist, "Backend")
    with pytest.warns(UserWarning, match="could not register"):
        rondo_torch._register()


def test_a_bad_setting_is_named():
    def body(rank, size):
        os.environ["RONDO_TRANSPORT"] = "pigeon"
        with pytest.raises(dist.DistBackendError, match='RONDO_TRANSPORT="pigeon"'):
            dist.init_process_group("rondo", store=dist.HashStore(), rank=0, world_size=1)

    run(body, 1, backend=None)


def test_rondo_and_asio_are_hidden():
    (library,) = Path(rondo_torch.__file__).parent.glob("_native*.so")
    exported = subprocess.check_output(["nm", "--dynamic", "--defined-only", "--demangle", library], text=True)
    assert "PyInit__native" in exported
    assert not re.findall(r".*(?:rondo::|boost::|spdlog::|hwy::).*", exported)


def test_a_sample_of_pytorchs_own_tests():
    names = "all_reduce_sum|all_to_all_single_unequal_split|batch_isend_irecv_gloo_tags|DistributedDataParallelCPU"
    command = [sys.executable, Path(__file__).with_name("upstream.py"), "rondo", f"^test_({names})$"]
    job = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert "4 passed, 0 skipped, 0 failed" in job.stdout, job.stdout + job.stderr
