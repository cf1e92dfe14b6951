"""Which decisions are kept from the app for now."""

import pytest
from msgspec.structs import replace

from tests.support.money import one
from wsctl.inbox.announcing import must_wait
from wsctl.money.model import Hold
from wsctl.money.ownership import UNKNOWN_SUBSCRIPTION

LOOKED_UP, MANUAL = Hold("not_our_address", "", (UNKNOWN_SUBSCRIPTION,)), Hold("manual", "", ("ruling 1",))


@pytest.mark.parametrize(("why_not", "holds"), [("awaiting_chain", ()), ("held", (LOOKED_UP,))])
@pytest.mark.parametrize(
    ("claimed", "told", "expected"),
    [
        (False, None, True),
        (False, "final 1", True),
        (True, None, True),
        (True, "held 1", True),
        (True, "final 1", False),
    ],
)
def test_a_wait_is_silent_unless_the_app_has_a_credit_to_take_back(why_not, holds, claimed, told, expected):
    assert must_wait(replace(one(), why_not=why_not, holds=holds, claimed=claimed, told=told)) == expected


@pytest.mark.parametrize(("why_not", "holds"), [(None, ()), ("dust", ()), ("held", (LOOKED_UP, MANUAL))])
def test_nothing_else_waits(why_not, holds):
    assert not must_wait(replace(one(), why_not=why_not, holds=holds))
