import bz2
import lzma

import pytest

from kaiten.data.unpacking import read_up_to, unpacked


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress])
def test_bzip2_and_xz_open_under_any_name(pack, tmp_path):
    content, path = bytes(range(256)) * 40, tmp_path / "data.tar.gz"
    path.write_bytes(pack(content))
    with unpacked(path) as stream:
        assert read_up_to(stream, 1 << 20) == content
    path.write_bytes(pack(content)[:-20])
    with pytest.raises(ValueError, match=r"data\.tar\.gz.*damaged or truncated"), unpacked(path) as stream:
        read_up_to(stream, 1 << 20)
