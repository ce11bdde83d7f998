"""`klusterlet doctor`"""

from pathlib import Path

import click

from klusterlet.api import names
from klusterlet.cli.common.target import cluster_options, name_argument


@click.command()
@name_argument()
@click.option("--namespace", default=names.OPERATOR_NAMESPACE, show_default=True, help="The operator's.")
@cluster_options()
def doctor(name: str, namespace: str, kubeconfig: Path | None, context: str | None) -> None:
    """Test each link from the operator to the hub, and say how to mend the broken ones. It changes nothing."""
    import asyncio

    from klusterlet.cli.common.api import management
    from klusterlet.cli.doctor.chain import Chain
    from klusterlet.cli.doctor.findings import show

    if not names.is_dns_label(namespace):
        raise click.BadParameter("it is not the name of a namespace.", param_hint="--namespace")
    with management(kubeconfig, context) as api:
        broken = asyncio.run(show(Chain(api, api.klusterlet(name), namespace).walk()))
    if broken:
        raise click.ClickException(f"{name} is broken at: {', '.join(broken)}")
    click.echo(f"Nothing that could be tested is wrong with {name}.")
