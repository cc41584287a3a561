"""Makes each mistake of a file of cases under the agent, and then runs the mended script, which must give no event.

HF_HUB_OFFLINE=1 python -m benchmarks.script_mistakes.score [FILE] [--show] [--only PATTERN]
"""

import argparse
import os
import re
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import tensortriage
from tensortriage_core.knowledge import tomllib
from tests.support import script_parts

CASES = Path(__file__).resolve().with_name("cases.toml")
MARK = re.compile(r"<<(.*?)\|(.*?)>>")


def cases_in(path):
    return [(cause, code) for cause, codes in tomllib.loads(path.read_text("utf-8")).items() for code in codes]


def run(code):
    """The error of a script that is run in a new folder, and its event."""
    os.chdir(tempfile.mkdtemp(dir="."))
    script = Path("script.py").resolve()
    script.write_text(code, "utf-8")
    try:
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            exec(compile(code, str(script), "exec"), vars(script_parts) | {"__name__": "__main__"})
    except Exception as error:  # noqa: BLE001
        return error, tensortriage.capture_exception(error)
    finally:
        os.chdir("..")
    return None, None


def main():
    from tensortriage.outbox.history import History
    from tensortriage.runtime.guard import FAILURES

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=CASES)
    parser.add_argument("--show", action="store_true", help="print every diagnosis")
    parser.add_argument("--only", default="", help="a pattern of the cause or the script")
    options = parser.parse_args()
    cases = [it for it in cases_in(options.file) if re.search(options.only, " ".join(it))]
    right = mended = 0
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["TENSORTRIAGE_HOME"] = f"{folder}/.agent"
        tensortriage.init(quiet=True)
        history = History(Path(folder, ".agent"))
        for cause, code in cases:
            error, event = run(MARK.sub(r"\1", code))
            entry = history.get(event.id) if event else None
            told = entry.local_diagnoses if entry else ()
            right += (is_right := ([it.id for it in told] or ["none"]) == [cause])
            if options.show or not is_right:
                print(f"{'ok' if is_right else 'NOT ' + cause}: {code}\n   {error!r:.130}")
                print(*(f"   {it.id}: {' '.join((it.summary, *it.because, '->', *it.steps))}" for it in told), sep="\n")
            before = next(history.newest_first(), None)
            error, _ = run(MARK.sub(r"\2", code))
            mended += (is_mended := error is None and next(history.newest_first(), None) == before)
            if not is_mended:
                print(f"STILL FAILS: {code}\n   {error!r:.200}")
        tensortriage.shutdown()
        os.chdir(CASES.parent)
    print(
        f"{right} of {len(cases)} got their cause, and {mended} ran without an event once mended.", *FAILURES, sep="\n"
    )


if __name__ == "__main__":
    main()
