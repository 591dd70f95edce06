"""Usage: embed.py NAME INPUT OUTPUT. Writes a file's text as a C string of that name."""

import sys
from pathlib import Path

if __name__ == "__main__":
    name, source, output = sys.argv[1:]
    codes = ", ".join(map(str, Path(source).read_bytes()))
    Path(output).write_text(f"const char {name}[] = {{{codes}, 0}};\n")
