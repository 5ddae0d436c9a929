import subprocess
import sys


def test_status_loads_no_numerical_library():
    modules = "rarefed.cli, rarefed_lab.operator, rarefed_lab.status_text"
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "grpc" in loaded
    assert not {"numpy", "pandas", "torch"} & set(loaded)
