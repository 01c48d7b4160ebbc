"""Nova's control plane and Placement, from Nova's functional test fixtures."""

import logging
from unittest import mock

import fixtures
from nova import context
from nova import objects
from nova.db.api import api as api_db
from nova.db.api import models as api_models
from nova.db.main import api as main_db
from nova.db.main import models as main_models
from nova.tests import fixtures as nova_fixtures
from nova.tests.functional.libvirt import base
from placement import deploy


class Cells(nova_fixtures.CellDatabases):
    """Lets requests overlap.

    The fixture keeps the present cell in a global, so a request that looks into
    cell0 would take every other along. Here the cell is in the request's
    context, as in production, and a context without one means cell1.
    """

    def _wrap_target_cell(self, ctxt, cell_mapping):
        return self._real_target_cell(ctxt, cell_mapping)


def create_tables(database, version=None):
    """Makes the present schema at once; replaying the migrations takes seconds."""
    models, db = (api_models, api_db) if database == "api" else (main_models, main_db)
    models.BASE.metadata.create_all(db.get_engine())


def nothing(*_):
    return fixtures.Fixture()


def as_admin(app):
    def authenticated(environ, start_response):
        environ.update(
            HTTP_X_AUTH_TOKEN="admin",
            HTTP_X_AUTH_USER="admin",
            HTTP_X_AUTH_PROJECT_ID=nova_fixtures.PROJECT_ID,
            HTTP_X_ROLES="admin,member,reader",
        )
        return app(environ, start_response)

    return authenticated


class Cloud(base.ServersTestBase):
    ADDITIONAL_FILTERS = ["NUMATopologyFilter"]

    def runTest(self):
        """A TestCase cannot be made without a test."""

    def setUp(self):
        logging.basicConfig(level=logging.WARNING, force=True)
        # It warns of a deprecation at every call, which would bury the rest.
        logging.getLogger("oslo_messaging.rpc.client").setLevel(logging.ERROR)
        with mock.patch.multiple(
            nova_fixtures,
            CellDatabases=Cells,
            # Casts stay casts, so that the API answers while a host is busy or down.
            CastAsCallFixture=nothing,
            # These keep every log line and notification in memory.
            StandardLogging=nothing,
            NotificationFixture=nothing,
        ), mock.patch("nova.db.migration.db_sync", create_tables):
            super().setUp()
        self.flags(driver="nova.quota.NoopQuotaDriver", group="quota")
        self.flags(notification_format="unversioned", group="notifications")

    def map_host(self, name):
        objects.HostMapping(
            context.get_admin_context(), host=name, cell_mapping=self.cell_mappings["cell1"]
        ).create()

    def compute_api(self):
        return as_admin(self.api_fixture.app())

    def placement_api(self):
        return as_admin(deploy.deploy(self.placement.fixture.conf_fixture.conf))
