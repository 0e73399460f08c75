import os
import subprocess
import sys

from helpers import ROOT


def test_models_run_on_mock_device():
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "tests/devices/checks_on_device.py"]
    environment = os.environ | {"LMEDR_TEST_DEVICE": "imitation"}
    process = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert process.returncode == 0 and "15 passed" in process.stdout, process.stdout[-6000:]
