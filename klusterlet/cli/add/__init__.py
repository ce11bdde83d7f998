"""`klusterlet add`"""

from pathlib import Path
from typing import Any

import click

from klusterlet.cli.common.options import DURATION, FILE
from klusterlet.cli.common.target import cluster_options, name_argument


@click.command()
@name_argument()
@click.option("--managed-kubeconfig", type=FILE, help="An administrator's, for the cluster to manage.")
@click.option("--managed-context", default="", help="The context in it.  [default: the current one]")
@click.option("--bootstrap-kubeconfig", type=FILE, help="With which the agents ask to join the hub.")
@click.option("--bootstrap-context", default="", help="The context in it.  [default: the current one]")
@click.option(
    "--mode",
    type=click.Choice(["Hosted", "SingletonHosted"], False),
    metavar="MODE",
    help="Hosted, the default, or SingletonHosted.",
)
@click.option("--via-relay", is_flag=True, help="Reach the cluster through the relay, and print its agent's manifest.")
@click.option("--skip-checks", is_flag=True, help="Do not try the kubeconfigs, as when only the operator has a route.")
@click.option("--dry-run", is_flag=True, help="Print the YAML, credentials included, and contact no cluster.")
@click.option("--wait", is_flag=True, help="Show progress until the cluster is ready.")
@click.option("--timeout", type=DURATION, default="15m", show_default=True, help="For --wait.")
@cluster_options()
def add(dry_run: bool, wait: bool, timeout: float, kubeconfig: Path | None, context: str | None, **flags: Any) -> None:
    """Add a hosted cluster. Run it again, with either kubeconfig or both, to replace its credentials."""
    from klusterlet.cli.add.enrolment import Enrolment, wait_until_ready
    from klusterlet.cli.common.api import management
    from klusterlet.cli.common.output import as_yaml

    if dry_run and (wait or flags["via_relay"]):
        raise click.UsageError("--dry-run contacts no cluster, so it cannot go with --wait or --via-relay.")
    enrolment = Enrolment(**flags)
    if dry_run:
        click.echo(as_yaml(enrolment.offline()), nl=False)
        return
    with management(kubeconfig, context) as api:
        enrolment.carry_out(api)
        if wait:
            wait_until_ready(api, enrolment.name, timeout, enrolment.say)
        else:
            enrolment.say(f"`klusterlet status {enrolment.name} --watch` shows how it goes, and what is left for you.")
