import click

from afterlog.cli import options, output
from afterlog.config.settings import Privacy

SECTION = "Record"


@click.command("hooks")
@click.argument("action", type=click.Choice(["install", "uninstall", "status"]), default="status")
@click.argument("agent", required=False)
@click.option("--dry-run", is_flag=True, help="Show the change without making it.")
@options.json_option
@options.store_option
def command(action: str, agent: str | None, dry_run: bool, as_json: bool) -> None:
    """Record coding agents live, through their hooks.

    AGENT is claude-code, codex or gemini-cli; left out, it is each one on this machine. The rest
    of the agent's settings stay as they are, comments included.

    \b
    Examples:
      afterlog hooks install
      afterlog hooks uninstall codex --dry-run
      afterlog hooks status
    """
    from afterlog.importing.hooks import install
    from afterlog.render.hooks import NEXT_STEPS, change_view, status_view
    from afterlog.storage.masking.masker import masker_for

    agents = install.agents(agent, present=action == "install")
    plan = install.plan_install if action == "install" else install.plan_uninstall
    for change in [] if action == "status" else [plan(name) for name in agents]:
        if not dry_run:
            change.save()
        if not as_json:
            done = "would change" if dry_run else f"hooks {action}ed; changed"
            output.print_view(change_view(change, done, masker_for(Privacy()).text))
        if action == "install" and not dry_run and change.agent in NEXT_STEPS:
            output.note(NEXT_STEPS[change.agent])
    if as_json:
        output.print_json(map(install.status, agents))
    elif action == "status":
        output.print_view(status_view([install.status(name) for name in agents]))
