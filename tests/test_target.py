import pytest

from edgekit import InputError
from edgekit.target import load_target, profile_paths


def test_a_new_board_is_one_file(tmp_path):
    text = profile_paths()["atlas310"].read_text().replace('"Ascend310"', '"Ascend310P3"')
    (tmp_path / "card.toml").write_text(text)
    target = load_target(tmp_path / "card.toml")
    assert (target.name, target.vendor["soc_version"]) == ("card", "Ascend310P3")


def test_a_project_overrides_its_own_vendors_values_and_passes_over_anothers():
    overrides = {"soc_version": "Ascend310B4", "quantization": {"weight_limit": 100}}
    atlas, cpu = load_target("atlas310", overrides), load_target("cpu", overrides)
    assert (atlas.vendor["soc_version"], atlas.quantization.weight_limit) == ("Ascend310B4", 100)
    assert (cpu.vendor, cpu.quantization.placement) == ({}, "tensors")


def test_a_misspelt_key_suggests_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'soc_version'"):
        load_target("cpu", {"soc_verson": "Ascend310"})
