"""`klusterlet status`"""

import functools
from pathlib import Path

import click

from klusterlet.cli.common.target import cluster_options, name_argument


@click.command()
@name_argument(required=False)
@click.option("--watch", "-w", is_flag=True, help="Keep showing changes, until Ctrl-C.")
@click.option("--output", "-o", type=click.Choice(["json", "yaml"]), help="For programs.")
@cluster_options()
def status(name: str | None, watch: bool, output: str | None, kubeconfig: Path | None, context: str | None) -> None:
    """Show the fleet with the unhealthy first, or one cluster in detail."""
    from klusterlet.api.kinds import KLUSTERLET
    from klusterlet.cli.common.api import management
    from klusterlet.cli.status import views
    from klusterlet.cli.status.screen import follow, formatted

    with management(kubeconfig, context) as api:
        if name:
            api.klusterlet(name)
        view = functools.partial(views.detail, api) if name else views.fleet
        lines = views.detail_lines if name else views.fleet_lines
        states = api.watch(KLUSTERLET, name or "")
        if watch:
            follow(states, view, lines, output)
        else:
            click.echo(formatted(view(next(states)), lines, output))
