"""What the relay costs: time on a request, throughput on a large list, and memory for idle tunnels."""

import argparse
import asyncio
import dataclasses
import resource
import secrets
import statistics
import time

import aiohttp
import psutil
import structlog
from yarl import URL

from integration.bench.rig import each
from integration.relay_rig import HIDDEN, Relay
from integration.tools import http_get, until
from integration.world import World
from klusterlet.api.kinds import CONFIG_MAP, Key
from klusterlet.relay.agent import Agent
from klusterlet.relay.records import Record
from klusterlet.sandbox.sandbox import Sandbox


async def timings(endpoints, path, rounds):
    """Seconds and bytes of the median request to each endpoint. They take turns, so that noise falls on all alike."""
    times, size = {door: [] for door in endpoints}, 0
    async with aiohttp.ClientSession(skip_auto_headers=["Accept-Encoding"], read_bufsize=2**20) as http:
        for _ in range(rounds):
            for door, endpoint in endpoints.items():
                options = {"ssl": endpoint.tls(), "proxy": URL(endpoint.proxy_url) if endpoint.proxy_url else None}
                headers, start = {"Authorization": f"Bearer {endpoint.token}"}, time.perf_counter()
                async with http.get(endpoint.server + path, headers=headers, raise_for_status=True, **options) as reply:
                    size = sum([len(chunk) async for chunk in reply.content.iter_any()])
                times[door].append(time.perf_counter() - start)
    return {door: statistics.median(found) for door, found in times.items()}, size


async def speed(world, relay):
    await relay.run_agent(await relay.add(world.name))
    direct = world.managed.endpoint()
    endpoints = {
        "direct": direct,
        "proxy": dataclasses.replace(direct, **await relay.through_proxy(world.name)),
        "front door": dataclasses.replace(direct, **relay.through_front_door(world.name)),
    }
    times, _ = await timings(endpoints, "/api/v1/namespaces/default", 1000)
    for door, seconds in times.items():
        print(f"a request, {door}: {seconds * 1000:.2f} ms, {(seconds - times['direct']) * 1000:+.2f}")
    maps = (Key(CONFIG_MAP, "default", f"m{n}").new(data={"a": secrets.token_hex(4000)}) for n in range(5000))
    await each(maps, world.managed.client.create)
    times, size = await timings(endpoints, "/api/v1/namespaces/default/configmaps", 15)
    for door, seconds in times.items():
        print(
            f"a list of {size / 1e6:.0f} MB, {door}: {size / seconds / 1e6:.0f} MB/s, {times['direct'] / seconds:.2f}"
        )


async def memory(world, relay, count):
    """The agents run in this process: only the relay's memory is in question."""
    process, tasks, callers = psutil.Process(relay.process.child.pid), [], []
    record = Record(secrets.token_hex(16), secrets.token_hex(16), HIDDEN, b"", "")
    token_file, ca, target = (
        world.file(record.agent_token),
        relay.ca_file.read_bytes(),
        ("127.0.0.1", world.managed.port),
    )

    async def attach(name):
        await world.management.client.create(record.secret(name))
        tasks.append(
            asyncio.create_task(Agent(f"{relay.url}/tunnels/{name}", token_file, ca, target, None).stay_connected())
        )

    async def are_connected():
        lines = (await http_get(relay.port, "/metrics")).splitlines()
        return (
            sum(line.startswith("klusterlet_relay_agent_connected") and line.endswith("1.0") for line in lines) >= count
        )

    async def call(name):
        proxy = URL(relay.proxy_url).with_user(name).with_password(record.caller_token)
        headers, url = (
            {"Authorization": f"Bearer {world.managed.endpoint().token}"},
            f"{HIDDEN}/api/v1/nodes?watch=true",
        )
        callers.append(await http.get(url, headers=headers, proxy=proxy, ssl=tls, raise_for_status=True))

    fleet, tls = [f"idle-{n}" for n in range(count)], world.managed.endpoint().tls()
    await each(fleet, attach)
    await until(are_connected, within=300)
    print(f"{count} agents connected: {process.memory_info().rss / 2**20:.0f} MiB")
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        await each(fleet, call)
        print(f"and an idle watch through each: {process.memory_info().rss / 2**20:.0f} MiB")
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def main(options):
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("error"))
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    async with Sandbox() as sandbox:
        await (world := await World.build(sandbox)).begin()
        world.stop()
        relay = await Relay(world).install("--front-door")
        await speed(world, relay)
        await memory(world, relay, options.tunnels)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tunnels", type=int, default=1000)
    asyncio.run(main(parser.parse_args()))
