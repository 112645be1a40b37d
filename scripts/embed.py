"""Write the C source that puts files into the binary: embed.py OUTPUT SOURCE_ROOT FILE..."""

import hashlib
import json
import sys
from pathlib import Path


def public_name(path: Path, source_root: Path) -> str:
    """A source file keeps its path in the tree; a built one is known by its bare name."""
    if path.is_relative_to(Path.cwd()) or not path.is_relative_to(source_root):
        return path.name
    return str(path.relative_to(source_root))


def main() -> None:
    output, source_root, *given = (Path(word).resolve() for word in sys.argv[1:])
    files = sorted({public_name(path, source_root): path for path in given}.items())
    lines, rows = ['#include "base/embed.h"'], []
    for index, (name, path) in enumerate(files):
        data, symbol = path.read_bytes(), f"asb_embedded_{index}"
        digest = hashlib.sha256(data).hexdigest()[:16]
        assembly = (
            f".pushsection .rodata\n.balign 16\n.globl {symbol}\n.hidden {symbol}\n{symbol}:\n"
            f".incbin {json.dumps(str(path), ensure_ascii=False)}\n.byte 0\n.popsection"
        )
        lines.append(f"__asm__({json.dumps(assembly, ensure_ascii=False)});")
        lines.append(f'extern const char {symbol}[] __attribute__((visibility("hidden")));')
        rows.append(f'    {{ {json.dumps(name)}, {symbol}, {len(data)}, "{digest}" }},')
    lines += ["const asb_embedded asb_embedded_files[] = {", *rows, "    { 0 },", "};", ""]
    output.write_text("\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
