import socket
import subprocess
import sys

import numpy as np
import pytest

import sparse_ae_jax as sae

SCRIPT = """
import sys
import jax

directory, output, devices, host, address = sys.argv[1:]
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", int(devices))
if address:
    loopback = {"coordinator_bind_address": address, "cluster_detection_method": "deactivate"}
    jax.distributed.initialize(address, 2, int(host), **loopback)

import numpy as np
import sparse_ae_jax as sae
from sparse_ae_jax.experiments import programs

advance, used = programs.advancer(one_core=True), set()
spy = lambda *given: used.update(given[3].stream.devices()) or advance(*given)
spy.lower, programs.advancer = advance.lower, lambda one_core: spy
problem, method = sae.planted.Mixture(atoms=3, dim=6), sae.NormSGD(width=8)
result = sae.sweep(problem, method, 200, runs=7, directory=directory)
assert used == set(jax.local_devices()), used
np.save(output, result["recovery_error"])
"""


def launch(folder, name, devices=1, host=0, address=""):
    arguments = [folder / name, folder / f"{name}-{host}.npy", devices, host, address]
    return subprocess.Popen([sys.executable, "-c", SCRIPT, *map(str, arguments)], cwd=folder)


def outcome(folder, name, children):
    try:
        assert [child.wait(200) for child in children] == [0] * len(children)
    finally:
        for child in children:
            child.kill()
    return [np.load(folder / f"{name}-{host}.npy") for host in range(len(children))]


@pytest.fixture(scope="module")
def on_one_device(tmp_path_factory):
    folder = tmp_path_factory.mktemp("one")
    return outcome(folder, "one", [launch(folder, "one")])[0]


@pytest.mark.parametrize("devices", [2, 3])
def test_devices_share_the_runs(tmp_path, on_one_device, devices):
    (errors,) = outcome(tmp_path, "many", [launch(tmp_path, "many", devices)])
    np.testing.assert_allclose(errors, on_one_device, rtol=2e-3)


def test_two_hosts_share_the_runs_and_both_get_the_result(tmp_path, on_one_device):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    first, second = outcome(
        tmp_path, "hosts", [launch(tmp_path, "hosts", 1, i, address) for i in (0, 1)]
    )
    np.testing.assert_allclose(first, on_one_device, rtol=2e-3)
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(first, sae.load_sweep(tmp_path / "hosts")["recovery_error"])
