"""Run every benchmark, or those named: `python benchmarks plain_tables text`."""

import subprocess
import sys
from pathlib import Path

from measure import DATA

NAMES = [
    "plain_tables",
    "tuned_tables",
    "large_tables",
    "by_time",
    "text",
    "intents",
    "spam",
    "spamd",
    "estimators",
    "compilers",
    "streaming",
    "growth",
    "one_row",
    "row_by_row",
    "serving",
    "export",
    "spark_text",
]

if not DATA.is_dir():
    sys.exit("The benchmarks need the public data: set DECIBAN_DATA to its folder.")
failed = False
for name in sys.argv[1:] or NAMES:
    print(f"\n== {name}", flush=True)
    failed |= (
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")]).returncode != 0
    )
sys.exit(failed)
