"""A mistake in a service's entry is told with what is needed to mend it."""

import pytest

from cachelab.testing import InputError, Lab, LabError
from tests.own_service.files import BRIEF, SHOP

pytestmark = pytest.mark.servers


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        (
            {"service.requests.write.json": {"title": "${value}"}},
            ["PUT /products/", "title", "422", "name is required", "rejected a product"],
        ),
        (
            {"service.requests.read.value": {"json": "title"}},
            ["GET /products/", "200", '{"name": "v', "open for business"],
        ),
        ({"service.tables": ["prodcuts"]}, ["prodcuts", "products, visits"]),
    ],
)
def test_a_wrong_mapping_quotes_request_reply_and_log(shop, setting, expected):
    with pytest.raises(InputError) as caught:
        shop.run(BRIEF, set=setting)
    assert [text for text in expected if text not in str(caught.value)] == [], caught.value


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"service.env.HABITS": "crash"}, "home-app-.: it stopped.*STRIPE_KEY is not set"),
        ({"service.env.HABITS": "bad-migration"}, 'migration exited with 1.*"prodcuts" does not'),
        (
            {"service.ready": "/healthz", "service.start_timeout": "3s"},
            "not ready after 3 s: GET /healthz answered 404 '{}'.*open for business",
        ),
    ],
)
def test_a_service_that_does_not_start_shows_why(settings, message):
    lab = Lab(SHOP, runtime="process", set=settings | {"regions.home.apps": 1})
    with pytest.raises(LabError, match=f"(?s){message}"), lab:
        pass
