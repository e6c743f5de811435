import pytest

import otelbridge
from otelbridge.web.site import Site
from tests.web.browsing import serving


@pytest.fixture
def reader():
    return otelbridge.connect()


@pytest.fixture
def url(reader):
    with serving(Site(reader)) as url:
        yield url
