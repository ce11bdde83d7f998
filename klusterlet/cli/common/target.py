"""How a person says which Klusterlet, on which management cluster."""

from collections.abc import Callable

import click

from klusterlet.cli.common.options import FILE, F, together


def cluster_options() -> Callable[[F], F]:
    return together(
        click.option("--kubeconfig", type=FILE, help="The management cluster's.  [default: as for kubectl]"),
        click.option("--context", help="The context in it.  [default: the current one]"),
    )


def name_argument(*, required: bool = True) -> Callable[[F], F]:
    return click.argument("name", required=required, shell_complete=_klusterlet_names)


def _klusterlet_names(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    from klusterlet.api.kinds import KLUSTERLET
    from klusterlet.cli.common.api import management

    try:
        with management(ctx.params.get("kubeconfig"), ctx.params.get("context")) as api:
            return [name for name in next(api.watch(KLUSTERLET)) if name.startswith(incomplete)]
    except click.ClickException:
        return []
