"""Time and memory of the commands at 20 million rows against 2 million. Needs 5 GB of disk."""

import tempfile
from pathlib import Path

import adult
from measure import COMMAND, process, report, report_one_thread

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        small, large, model = (Path(scratch) / name for name in ("2.csv", "20.csv", "model"))
        adult.write_csv(small, 2_000_000)
        adult.write_csv(large, 20_000_000)
        for kind, flags in (("plain", ["--plain"]), ("tuned", [])):
            for command in (["train", *flags, "-o", model], ["predict", model]):
                (time, memory), (more_time, more_memory) = (
                    process([COMMAND, *command, path]) for path in (small, large)
                )
                name, detail = f"{kind} {command[0]}", f"{more_time:.1f} s against {time:.1f} s"
                report(f"{name}: time", more_time / time, at_most=11, unit="×", detail=detail)
                report_one_thread(more_time, 10 if kind == "plain" else None)
                report(f"{name}: peak memory", more_memory / memory, at_most=1.3, unit="×")
                report(f"{name}: peak memory at 20 million", more_memory, at_most=600, unit=" MB")
