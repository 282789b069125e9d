"""Checks the models that run on weakly ordered memory, and that each fails without each step of its protocol."""
import functools
import re

import pan
import pytest

SOUND = {
    "wakeup_flag": ["", "ROOM", "POLL_1 POLL_2", "PEER_ENDS POLL_1", "OWN_END POLL_1", "ROOM PEER_ENDS",
                    "ROOM OWN_END", "WAIVER ONLOOKER", "WAIVER ONLOOKER OLD_WRITER"],
    "reclaim": [""],
    "guard": ["", "KILL"],
    "remap": ["", "STOP"],
    "hazard": ["", "REFUSED"],
    "bias": ["", "SIGNALS", "REFUSED SIGNALS", "FORK SIGNALS", "FORK REFUSED SIGNALS", "BIAS_SLOTS SIGNALS",
             "BIAS_SLOTS REFUSED", "BIAS_SLOTS FORK"],
}
EVERY_WAKEUP = [" ".join(filter(None, (room, first, second, end))) for room in ("", "ROOM") for first in ("", "POLL_1")
                for second in ("", "POLL_2") for end in ("", "PEER_ENDS", "OWN_END")]
WAIVED_WAKEUPS = ["WAIVER", "WAIVER POLL_1 POLL_2", "WAIVER ONLOOKER POLL_1", "WAIVER PEER_ENDS POLL_1"]

# A missing step may do several kinds of harm. These are the ones that the search meets first.
BROKEN = {
    "wakeup_flag": {
        "NO_RELEASE_OF_HEADER": "wrong_byte",
        "NO_FENCE_AFTER_PUBLISHING": "lost_wake_up",
        "NO_FENCE_AFTER_PUBLISHING POLL_1 POLL_2": "lost_wake_up",
        "NO_FENCE_AFTER_RELEASING ROOM": "lost_wake_up",
        "NO_FENCE_AFTER_ASKING": "lost_wake_up",
        "NO_FENCE_AFTER_ASKING ROOM POLL_1 POLL_2": "lost_wake_up",
        "NO_SECOND_LOOK": "lost_wake_up",
        "NO_COUNT": "lost_wake_up",
        "NO_CLEARING_BEFORE_COUNT": "lost_wake_up",
        "NO_WAKING_OF_ALL": "lost_wake_up",
        "NO_DOORBELL POLL_1": "lost_wake_up",
        "NO_WATCH_FOR_WRITING POLL_1 POLL_2": "lost_wake_up",
        "NO_RINGING_AT_END PEER_ENDS": "lost_wake_up",
        "NO_SECOND_LOOK_AT_END PEER_ENDS": "lost_wake_up",
        "NO_END_BEFORE_RING PEER_ENDS": "false_end",
        "NO_WAKING_OF_OWN OWN_END": "lost_wake_up",
        "NO_HEAVY_BARRIER WAIVER ONLOOKER": "lost_wake_up",
        "NO_LOOK_AT_ENDERS WAIVER ONLOOKER": "lost_wake_up",
        "NO_ENDER_BEFORE_CLEARING WAIVER ONLOOKER": "lost_wake_up",
        "NO_CLEARING_BEFORE_BARRIER WAIVER ONLOOKER": "lost_wake_up",
        "NO_BARRIER_BEFORE_LEAVING WAIVER ONLOOKER": "lost_wake_up",
        "NO_LOOK_AT_REQUESTS WAIVER ONLOOKER": "lost_wake_up",
    },
    "reclaim": {
        "NO_LOCK": "wrong_byte",
        "NO_RESERVATION": "wrong_byte",
        "NO_RELEASE_OF_RESERVATION": "wrong_byte",
        "NO_LOOK_AT_READER": "wrong_byte",
    },
    "guard": {
        "NO_CLEARING": "late_access",
        "NO_WAIT_FOR_COUNT": "late_access",
        "NO_GENERATIONS": "late_access",
        "NO_SINGLE_STEP": "late_access",
        "NO_RELEASE_OF_COUNT": "late_access",
        "NO_ADDING_AT_GRANT": "deadlock",
        "NO_LOOK_AT_DEATH KILL": "deadlock",
    },
    "remap": {
        "NO_PAUSE": "wrong_byte",
        "NO_WAIT_FOR_COUNT": "wrong_byte",
        "NO_RELEASE_OF_COUNT": "wrong_byte",
        "NO_RELEASE_AT_RESUMING": "wrong_byte",
        "NO_FOLLOWING": "wrong_byte",
        "NO_NOTICE": "wrong_byte",
        "NO_GIVING_UP STOP": "deadlock",
    },
    "hazard": {
        "NO_MEMBARRIER": "late_access",
        "NO_FENCE_AFTER_RETIRING": "late_access",
        "NO_FENCE_AFTER_REGISTERING": "late_access",
        "NO_LOOK_AT_RETIREMENT": "late_access",
        "NO_WAIT_FOR_USERS": "late_access",
        "NO_RELEASE_AT_END": "late_access",
        "NO_END_OF_SPLITTING REFUSED": "late_access",
        "NO_WAIT_FOR_TICK REFUSED": "late_access",
        "NO_LATE_LOOK_AT_SPLITTING REFUSED": "late_access",
    },
    "bias": {
        "NO_MEMBARRIER": "stale_data",
        "NO_END_OF_BIAS": "stale_data",
        "NO_WAIT_FOR_BIAS_OWNER": "stale_data",
        "NO_RELEASE_OF_INSIDE": "stale_data",
        "NO_RELEASE_OF_HOLDER": "stale_data",
        "NO_GENERATION FORK": "stale_data",
        "NO_BARRIER_AT_FORK FORK": "stale_data",
        "NO_DROPPING_OF_OWN_BIAS SIGNALS": "two_holders",
        "NO_END_OF_SPLITTING REFUSED": "stale_data",
        "NO_WAIT_FOR_TICK REFUSED": "stale_data",
        "NO_LOOK_AT_SPLITTING REFUSED": "stale_data",
        "NO_OWN_BIAS_SLOT BIAS_SLOTS": "stale_data",
        "NO_LOOK_AT_BIAS_OWNER BIAS_SLOTS": "stale_data",
        "NO_SECOND_LOOK_AT_BIAS_SLOT BIAS_SLOTS": "stale_data",
        "NO_MOVING_ONLY_AS_HOLDER BIAS_SLOTS": "stale_data",
    },
}


def cases(table):
    return [(model, switches) for model in table for switches in table[model]]


def switches_of(model):
    text = (pan.MODELS / f"{model}.pml").read_text()
    included = [switches_of(name) for name in re.findall(r'#include "(\w+).pml"', text)]
    return set(re.findall(r"SWITCH\(([A-Z_0-9]+)\)", text)).union(*included)


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    @functools.cache
    def built(model):
        folder = tmp_path_factory.mktemp(model)
        pan.build(f"{model}.pml", folder, optimise=model == "wakeup_flag")
        return folder

    return lambda model, switches: pan.search(built(model), 20, switches.split())


@pytest.mark.parametrize("model, switches", cases(SOUND))
def test_the_protocol_holds(search, model, switches):
    pan.assert_sound(search(model, switches))


@pytest.mark.full
@pytest.mark.parametrize("switches",
                         [each for each in EVERY_WAKEUP + WAIVED_WAKEUPS if each not in SOUND["wakeup_flag"]])
def test_no_wake_up_is_lost_in_any_mix_of_waiters(search, switches):
    pan.assert_sound(search("wakeup_flag", switches))


@pytest.mark.parametrize("model, switches", cases(BROKEN))
def test_each_step_is_needed(search, model, switches):
    assert pan.faults(search(model, switches)) == [BROKEN[model][switches]]


@pytest.mark.parametrize("model", SOUND)
def test_no_switch_is_left_untried_or_misspelt(model):
    assert switches_of(model) == set(" ".join([*SOUND[model], *BROKEN[model]]).split())
