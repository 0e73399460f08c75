"""Commands write their output atomically, and overwrite other results only with `--overwrite_output_dir`."""

import pytest
from helpers import limit_file_size

from lmedr.errors import InputError
from lmedr.utils.atomic_io import validate_output_directory


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("command", ["evaluate", "inspect"])
def test_results_are_replaced_atomically(run_cli, lmedr_directory, tmp_path, capsys, command):
    def get_error_line(*flags):
        with pytest.raises(SystemExit):
            run_cli(*flags)
        return capsys.readouterr().err.splitlines()[-1]

    flags = [command, lmedr_directory, "sample:valid", "--output_dir", tmp_path, "--max_turns"]
    run_cli(*flags, 6)
    run_cli(*flags, 6)
    original_files = read_files(tmp_path)
    assert "contains other results" in get_error_line(*flags, 8)
    with limit_file_size(500):
        assert "free disk space" in get_error_line(*flags, 8, "--overwrite_output_dir")
    assert read_files(tmp_path) == original_files
    run_cli(*flags, 8, "--overwrite_output_dir")
    assert read_files(tmp_path).keys() == original_files.keys() and read_files(tmp_path) != original_files


def test_export_retry_after_full_disk(run_cli, adapter_directory, tmp_path, capsys):
    with limit_file_size(100_000), pytest.raises(SystemExit):
        run_cli("export", adapter_directory, tmp_path / "new")
    assert "free disk space" in capsys.readouterr().err and not read_files(tmp_path / "new")
    run_cli("export", adapter_directory, tmp_path / "new")
    assert "model.safetensors" in read_files(tmp_path / "new")


def test_validate_output_directory_rejects_conflicts(tmp_path):
    conflict = tmp_path / "table.md"
    validate_output_directory(tmp_path, [conflict])
    conflict.touch()
    validate_output_directory(tmp_path, [conflict], overwrite=True)
    with pytest.raises(InputError, match=r"\(table.md\); choose another --output_dir, or add --overwrite_output_dir$"):
        validate_output_directory(tmp_path, [conflict], overwrite=False)
    with pytest.raises(InputError, match=r"choose another --output_dir$"):
        validate_output_directory(tmp_path, [conflict])
    with pytest.raises(InputError, match="is a file"):
        validate_output_directory(conflict, overwrite=True)
