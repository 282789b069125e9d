"""Checks the model of docs/upgrade.md, and that it fails without each step of the protocol."""
import concurrent.futures
import os
import re

import pan
import pytest

MODEL = pan.MODELS / "upgrade.pml"

SOUND = ["SLEEP=FUTEX", "SLEEP=BELL", "RING=1", "UNCOUNTED BYTES=2", "STRAY BYTES=2"]
SOUND_AND_LARGE = ["BYTES=4 SLEEP=FUTEX", "BYTES=4 SLEEP=BELL", "UNCOUNTED"]

# A missing step may do several kinds of harm. These are the ones that the search meets first.
BROKEN = {
    # The switch
    "NO_CONSENT": "deadlock",
    "NO_READER_COUNT UNCOUNTED BYTES=2": "deadlock",
    "NO_SLEEP_OUTSIDE_RECV": "deadlock",
    "NO_WAIT_FOR_SENDS": "false_reset",
    "NO_SENDER_COUNT UNCOUNTED BYTES=2": "false_reset",
    "NO_READING_UP_TO_START": "false_reset",
    "NO_HOLDING_BACK RING=1": "replay_blocks",
    "NO_ALARM_AT_OPENING": "deadlock",
    "NO_ALARM_AT_ARRIVAL": "deadlock",
    # The way back
    "NO_WAIT_FOR_OPENING": "false_reset",
    "NO_CLOSING_OF_WORD": "false_reset",
    "NO_COMPARE_AND_SWAP": "wrong_byte",
    "NO_MARK": "deadlock",
    "NO_RECALL_FENCE": "deadlock",
    "NO_WRITER_FENCE": "deadlock",
    "NO_WAIT_FOR_STOP": "wrong_byte",
    "NO_COMPARING_WITH_STOP": "wrong_byte",
    "NO_WAIT_FOR_REPLAY": "false_reset",
    "NO_LINGER_RESTORED": "false_reset",
    "NO_WAKING_AT_SENDER": "deadlock",
    "NO_WAKING_AT_READER": "deadlock",
    "NO_HANGING_UP": "deadlock",
    "NO_WATCHING_OF_CHANNEL": "deadlock",
    "NO_LOOK_AFTER_STRAY": "false_reset",
    "NO_NOTE_OF_BREAKING STRAY BYTES=2": "wrong_byte",
    # Sleeping
    "NO_SECOND_LOOK SLEEP=FUTEX": "deadlock",
    "NO_SECOND_LOOK SLEEP=BELL": "deadlock",
    "NO_DATA_ALARM": "deadlock",
    "NO_ROOM_ALARM RING=1": "deadlock",
    "NO_PASSING_OF_EVENTS": "deadlock",
    # Close
    "NO_WAY_BACK_AT_CLOSE": "false_reset",
    "NO_WAIT_AT_CLOSE": "false_reset",
    "NO_WAIT_FOR_PEER": "missing_reset",
    # Death
    "NO_ZERO_LINGER": "false_end",
    "NO_LINGER_DURING_REPLAY": "false_end",
    "NO_LOOK_AFTER_DEATH": "false_end",
    "NO_KEEPING_OF_ERROR": "false_end",
}


def search(switches, folder):
    pan.build(MODEL.name, folder, switches.split(), optimise=switches not in BROKEN)  # it pays only for a whole search
    return pan.search(folder, 22)


@pytest.fixture(scope="module")
def reports(request, tmp_path_factory):
    """Starts the searches of all the chosen tests, since compiling them in turn is most of the time."""
    chosen = [item.callspec.params["switches"] for item in request.session.items
              if "reports" in item.fixturenames and not item.get_closest_marker("full")]
    with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        yield {switches: pool.submit(search, switches, tmp_path_factory.mktemp("pan")) for switches in chosen}


@pytest.mark.parametrize("switches", SOUND)
def test_the_protocol_holds(reports, switches):
    pan.assert_sound(reports[switches].result())


@pytest.mark.full
@pytest.mark.parametrize("switches", SOUND_AND_LARGE)
def test_the_protocol_holds_within_larger_bounds(tmp_path, switches):
    pan.assert_sound(search(switches, tmp_path))


@pytest.mark.parametrize("switches", BROKEN)
def test_each_step_is_needed(reports, switches):
    assert pan.faults(reports[switches].result()) == [BROKEN[switches]]


def test_no_switch_is_left_untried():
    assert set(re.findall(r"\bNO_\w+", MODEL.read_text())) == {switches.split()[0] for switches in BROKEN}
