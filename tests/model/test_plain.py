"""Checks the model of docs/internals/plain-sockets.md, and that it fails without each step of the protocol."""
import functools
import re

import pan
import pytest

MODEL = pan.MODELS / "plain.pml"

SOUND = ["", "POLL", "UNCOUNTED", "FORK", "SHUTDOWN UNREAD", "HAND_OVER UNREAD", "HAND_OVER FORK POLL"]
WIDEST = ["HAND_OVER FORK UNREAD UNCOUNTED", "SHUTDOWN FORK UNREAD UNCOUNTED POLL"]

# A missing step may do several kinds of harm. These are the ones that the search meets first.
BROKEN = {
    # Opening
    "NO_CONSENT": "reader_waits",
    "NO_WAIT_FOR_RECEIVES": "reader_waits",
    "NO_COUNT_OF_READERS": "false_end",
    "NO_WAIT_FOR_SENDS": "false_end",
    "NO_SENDER_COUNT UNCOUNTED": "false_end",
    "NO_NOTE_OF_LINGER": "false_reset",
    "NO_NOTE_BEFORE_LOOK": "false_reset",
    "NO_LOOK_BEFORE_LINGER": "false_reset",
    "NO_ZERO_LINGER": "false_end",
    "NO_SWAP_AT_OPENING": "false_end",
    "NO_UNDOING": "false_reset",
    # The open ring
    "NO_LEAVING_WHEN_FULL": "sender_waits",
    "NO_FREEZING_OF_ROOM": "wrong_byte",
    "NO_SWAP_AT_READING": "wrong_byte",
    # Leaving
    "NO_SEAL": "reader_waits",
    "NO_SEAL_BY_READER": "false_end",
    "NO_SWAP_AT_CLAIM": "wrong_byte",
    "NO_PLACE_BEFORE_CLAIM FORK": "wrong_byte",
    "NO_RESUMING_FROM_COUNT FORK": "wrong_byte",
    "NO_KEEPING_OF_RING SHUTDOWN": "false_reset",
    "NO_SEAL_BEFORE_KEEPING SHUTDOWN": "false_reset",
    "NO_REFUSING_OF_COPIES SHUTDOWN": "false_reset",
    "NO_LINGER_DURING_REPLAY": "false_end",
    "NO_LINGER_RESTORED": "false_reset",
    "NO_RESTORING_UNLESS_OPEN FORK": "false_reset",
    "NO_RESTORING_BEFORE_WITHDRAWAL": "false_reset",
    "NO_WAIT_FOR_REPLAY": "false_end",
    "NO_LEAVING_AT_CLOSE HAND_OVER": "false_reset",
    # Reading after leaving
    "NO_READING_OF_CLAIMED_RING": "reader_waits",
    "NO_COUNT_OF_SERVED": "wrong_byte",
    "NO_DROPPING": "wrong_byte",
    "NO_SKIPPING": "wrong_byte",
    "NO_ARRIVED_BEFORE_QUEUED": "wrong_byte",
    "NO_DEATH_BEFORE_ARRIVED": "wrong_byte",
    "NO_KERNEL_ONLY_IF_CLAIMED SHUTDOWN": "wrong_byte",
    "NO_WAIT_FOR_COPIES": "wrong_byte",
    # The ending
    "NO_WAIT_FOR_WITHDRAWAL": "false_reset",
    "NO_KEEPING_OF_ERROR UNREAD": "false_end",
    "NO_LOOK_AT_UNREAD UNREAD": "false_end",
    "NO_RESET_FOR_UNREAD UNREAD": "false_end",
    # Foreign readers
    "NO_DROPPING_AT_HAND_OVER HAND_OVER": "wrong_byte",
    "NO_YIELDING_OF_CLAIMED_RING HAND_OVER": "wrong_byte",
    "NO_LEAVING_OF_ERROR HAND_OVER": "false_end",
    "NO_REFILL HAND_OVER": "false_reset",
    "NO_QUEUE_IN_REFILL HAND_OVER": "false_end",
    "NO_SKIPPING_IN_REFILL HAND_OVER UNREAD": "wrong_byte",
    # Sleeping
    "NO_SECOND_LOOK": "reader_waits",
    "NO_WAKEUP": "reader_waits",
    "NO_PASSING_OF_EVENTS": "reader_waits",
    "NO_WAKING_OF_OWN": "reader_waits",
    "NO_HANGING_UP HAND_OVER": "reader_waits",
}
SPINNING = ["NO_END_OF_OWING_AT_DEATH", "NO_LEAVING_AT_HANG_UP POLL"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    @functools.cache
    def build(*defines):
        folder = tmp_path_factory.mktemp("plain")
        pan.build(MODEL.name, folder, defines, optimise=True)
        return folder

    return build


@pytest.fixture(scope="module")
def search_for_cycles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cycles")
    pan.run(folder, "spin", "-DCYCLES", "-DBYTES=2", "-DRING=2", "-a", MODEL)
    pan.run(folder, "gcc", "-O1", "-w", "-DNP", "-DNOREDUCE", "-o", "pan", "pan.c")
    return lambda switches: pan.run(folder, "./pan", "-l", "-E", "-n", "-w22", env=dict.fromkeys(switches.split(), "1"))


@pytest.mark.parametrize("switches", SOUND)
def test_the_protocol_holds(built, switches):
    pan.assert_sound(pan.search(built(), 22, switches.split()))


@pytest.mark.full
@pytest.mark.parametrize("bounds", ["BYTES=4 RING=1", "BYTES=5 RING=2", "BYTES=5 RING=4"])
@pytest.mark.parametrize("switches", WIDEST)
def test_the_protocol_holds_within_larger_bounds(built, bounds, switches):
    pan.assert_sound(pan.search(built(*bounds.split()), 24, switches.split()))


@pytest.mark.parametrize("switches", BROKEN)
def test_each_step_is_needed(built, switches):
    assert pan.faults(pan.search(built(), 20, switches.split())) == [BROKEN[switches]]


@pytest.mark.parametrize("switches", ["HAND_OVER UNREAD", "SHUTDOWN POLL"])
def test_no_call_spins(search_for_cycles, switches):
    pan.assert_sound(search_for_cycles(switches))


@pytest.mark.parametrize("switches", SPINNING)
def test_each_step_against_spinning_is_needed(search_for_cycles, switches):
    assert "non-progress cycle (at depth" in search_for_cycles(switches)


def test_no_switch_is_left_untried_or_misspelt():
    tried = set(" ".join([*SOUND, *WIDEST, *BROKEN, *SPINNING]).split())
    assert set(re.findall(r"^SWITCH\((\w+)\)", MODEL.read_text(), re.MULTILINE)) == tried
