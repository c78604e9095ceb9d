"""`afterlog.Store`: every use case, on one object."""

from afterlog.operations.annotating import Annotating
from afterlog.operations.comparing import Comparing
from afterlog.operations.costs import Costs
from afterlog.operations.deleting import Deleting
from afterlog.operations.health import Examining
from afterlog.operations.importing import Importing
from afterlog.operations.pushing import Pushing
from afterlog.operations.receiving import Receiving
from afterlog.operations.reports import Reports
from afterlog.operations.searching import Searching
from afterlog.operations.symptoms import Symptoms
from afterlog.operations.upkeep import Upkeep
from afterlog.operations.watching import Watching


class Store(
    Reports,
    Symptoms,
    Comparing,
    Costs,
    Searching,
    Watching,
    Importing,
    Receiving,
    Annotating,
    Pushing,
    Examining,
    Upkeep,
    Deleting,
):
    """A store, for reading. With no path, the one that `afterlog` would record to from here."""
