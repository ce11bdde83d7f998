"""`klusterlet demo`"""

import click


@click.command()
@click.option("--once", is_flag=True, help="Delete the Klusterlet again and exit, with 0 only if all of it worked.")
def demo(once: bool) -> None:
    """See Hosted mode work, on two real control planes on this machine. Ctrl-C leaves nothing behind."""
    from klusterlet.cli.common.service import serve
    from klusterlet.cli.demo.tour import tour
    from klusterlet.kube.errors import KubeError
    from klusterlet.sandbox.binaries import SandboxError

    try:
        serve(lambda stop: tour(stop, once=once), "warning")
    except (SandboxError, KubeError) as error:
        raise click.ClickException(str(error)) from None
