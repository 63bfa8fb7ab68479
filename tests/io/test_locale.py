"""A program that sets its locale reads the same files as one that does not."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

KERNELS = Path(__file__).parents[2] / "cpp" / "kernels"
NUMBERS = ["1.5e-3", "-.5E+2", "5.", "0.1234567890123456789", "1.5e999", "1.5e-999", "-Infinity"]
NUMBERS += ["2.2250738585072014e-308", "1.0e99999999999999999999", "12345678901234567890"]
OTHERS = ["1,5e-3", "1.5e", "1.5e+", "1.2.3", ".", "-.e1", "1e2.5", ".-5", "0x1p3", " 1.5", "in.f"]

FALLBACK = """
#include <charconv>
#include <clocale>
#include <cstdio>
#include <string>
#undef __cpp_lib_to_chars  // As with Apple's library.
#include "platform.hpp"

int main(int count, char** texts) {
  for (int at = 1; at < count; ++at) {
    double value;
    if (!std::setlocale(LC_ALL, "") || *std::localeconv()->decimal_point != ',') return 1;
    const bool is_number = parse_double(texts[at], value);
    std::setlocale(LC_ALL, "C");
    is_number ? std::printf("%.17g\\n", value) : std::puts("none");
  }
}
"""

PROGRAM = r"""
import locale, pathlib, deciban
locale.setlocale(locale.LC_ALL, "")
assert locale.localeconv()["decimal_point"] == ","
pathlib.Path("a.arff").write_text("@relation r\n@attribute x numeric\n@data\n1.5e-3\n1.5e999\n")
assert deciban.read("a.arff")["x"].to_pylist() == [0.0015, float("inf")]
pathlib.Path("a.csv").write_text("at,x\nTue 05|March|24 6:48 PM,1.5e-3\nTue 01|Oct|24 12:05 AM,2\n")
table = deciban.read("a.csv", date_format="%a %d|%b|%y %I:%M %p", delimiter=",")
assert list(map(str, table["at"].to_pylist())) == ["2024-03-05 18:48:00", "2024-10-01 00:05:00"]
assert table["x"].to_pylist() == [0.0015, 2]
"""


@pytest.fixture(scope="module")
def german(tmp_path_factory):
    """The environment of a process with that locale."""
    folder = tmp_path_factory.mktemp("locales")
    command = ["localedef", "-i", "de_DE", "-f", "UTF-8", folder / "de_DE.UTF-8"]
    if not shutil.which("localedef") or subprocess.run(command, check=False).returncode:
        pytest.skip("needs localedef and the sources of de_DE")
    return os.environ | {"LOCPATH": str(folder), "LC_ALL": "de_DE.UTF-8"}


def test_files_are_read_alike(german, tmp_path):
    subprocess.run([sys.executable, "-c", PROGRAM], env=german, cwd=tmp_path, check=True)


@pytest.mark.other_programs
def test_numbers_are_read_alike_without_from_chars(german, tmp_path):
    if not (compiler := shutil.which("c++")) or not KERNELS.exists():
        pytest.skip("needs a compiler and the sources")
    (source := tmp_path / "main.cpp").write_text(FALLBACK)
    program = tmp_path / "main"
    subprocess.run([compiler, "-std=c++20", f"-I{KERNELS}", source, "-o", program], check=True)
    assert b"from_chars" not in program.read_bytes()
    printed = subprocess.check_output([program, *NUMBERS, *OTHERS], env=german, text=True).split()
    assert list(map(float, printed[: len(NUMBERS)])) == list(map(float, NUMBERS))
    assert printed[len(NUMBERS) :] == ["none"] * len(OTHERS)
