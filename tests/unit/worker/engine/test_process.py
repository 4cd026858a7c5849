import subprocess
import sys

from agypool_worker.engine.process import EngineProcess, TimeLimits, Turn
from agypool_worker.engine.transcript import Transcript
from support.agy_output import encode, init, result


def test_a_slot_rests_while_agy_is_silent_before_its_result_and_after():
    steps = (f"os.write(1, {encode([event])!r}); time.sleep(0.5)" for event in (init(), result("4")))
    command = [sys.executable, "-c", "; ".join(("import os, time", *steps))]
    transcript, looks = Transcript(), []
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, bufsize=0, start_new_session=True, **pipes) as child:
        turn = Turn(b"Hi", 60, transcript, lambda: looks.append(1), lambda: None, progress_interval=0.1)
        ending = EngineProcess(child, TimeLimits()).take_turn(turn)
    assert (ending.exit_code, transcript.result["response"]) == (0, "4")
    assert len(looks) < 200
