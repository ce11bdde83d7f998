"""`klusterlet resume`"""

from pathlib import Path

import click

from klusterlet.cli.common.target import cluster_options, name_argument
from klusterlet.cli.pause import set_paused


@click.command()
@name_argument()
@cluster_options()
def resume(name: str, kubeconfig: Path | None, context: str | None) -> None:
    """Apply changes to a paused cluster again."""
    set_paused(name, kubeconfig, context, None)
    click.echo(f"{name} is resumed")
