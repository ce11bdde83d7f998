import pytest

from integration.world import World
from klusterlet.sandbox.sandbox import Sandbox


@pytest.fixture(scope="session")
async def clusters():
    async with Sandbox() as sandbox:
        yield await World.build(sandbox)


@pytest.fixture
async def world(clusters):
    """The two clusters, with an operator that runs with default flags and has no Klusterlets."""
    await clusters.begin()
    yield clusters
    await clusters.end()
