import sys

from agypool_worker.engine.process import Clocks, Launch, Process
from agypool_worker.engine.transcript import Transcript
from unit.runs import encode, init, result


def test_a_slot_rests_while_agy_is_silent_before_its_result_and_after(tmp_path):
    steps = (f"os.write(1, {encode([event])!r}); time.sleep(0.5)" for event in (init(), result("4")))
    command = [sys.executable, "-c", "; ".join(("import os, time", *steps))]
    transcript, looks = Transcript(), []
    process = Process(Launch(command, tmp_path, {}, b"Hi", timeout=60, note_every=0.1), transcript, Clocks())
    ending = process.watch(lambda: looks.append(1), lambda: None)
    assert (ending.exit_code, transcript.result["response"]) == (0, "4")
    assert len(looks) < 200
