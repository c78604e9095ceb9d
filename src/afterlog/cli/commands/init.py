from pathlib import Path

import click

from afterlog.cli import options, output
from afterlog.config.settings import STORE_NAME, Settings
from afterlog.render.text import Line
from afterlog.storage import paths

SECTION = "Keep"


@click.command("init")
@options.json_option
@options.store_option
def command(as_json: bool) -> None:
    """Give this folder, and those under it, a store of their own.

    The store is .afterlog/. Only you can read it, and git ignores it.

    \b
    Example:
      afterlog init
    """
    store = Settings.load(options.store_folder() or Path(STORE_NAME)).store
    existed = (store / paths.TRACES).is_dir()
    paths.create(store)
    message = Line(f"{store} is {'already' if existed else 'now'} a store.", never_cut=True)
    output.print_result(as_json, [{"store": str(store), "created": not existed}], [message])
    if (used := Settings.load().store) != store and not options.store_folder():
        output.note(f"AFTERLOG_DIR still sends records to {used}. Unset it to use this store.")
