import shutil
import tarfile

import pytest

from harness.toolchain import BUILD, run


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    """The folder of the .deb and the tarball."""
    folder = tmp_path_factory.mktemp("packages")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    return folder


@pytest.fixture(scope="session")
def prefix(packages, tmp_path_factory):
    """An installation from the tarball, which has since been moved."""
    folder = tmp_path_factory.mktemp("installed")
    with tarfile.open(next(packages.glob("*.tar.gz"))) as archive:
        archive.extractall(folder)
    (unpacked,) = folder.iterdir()
    return unpacked.rename(folder / "已安装 pirc")


@pytest.fixture
def samples(prefix, tmp_path):
    return shutil.copytree(prefix / "share/pirc/samples", tmp_path / "我的 项目")
