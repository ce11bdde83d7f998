"""`klusterlet pause`"""

from pathlib import Path

import click

from klusterlet.api import names
from klusterlet.cli.common.target import cluster_options, name_argument


@click.command()
@name_argument()
@cluster_options()
def pause(name: str, kubeconfig: Path | None, context: str | None) -> None:
    """Stop applying changes to a cluster. Its agents keep running, and their tokens are still renewed."""
    set_paused(name, kubeconfig, context, "true")
    click.echo(f"{name} is paused; `klusterlet resume {name}` carries on")


def set_paused(name: str, kubeconfig: Path | None, context: str | None, value: str | None) -> None:
    from klusterlet.api.kinds import key_of
    from klusterlet.cli.common.api import management

    with management(kubeconfig, context) as api:
        api.annotate(key_of(api.klusterlet(name)), names.PAUSED, value)
