"""`afterlog.Store`: every use case, on one object."""

from afterlog.service.annotating import Annotating
from afterlog.service.comparing import Comparing
from afterlog.service.costs import Costs
from afterlog.service.deleting import Deleting
from afterlog.service.health import Examining
from afterlog.service.importing import Importing
from afterlog.service.pushing import Pushing
from afterlog.service.receiving import Receiving
from afterlog.service.reports import Reports
from afterlog.service.searching import Searching
from afterlog.service.symptoms import Symptoms
from afterlog.service.upkeep import Upkeep
from afterlog.service.watching import Watching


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
