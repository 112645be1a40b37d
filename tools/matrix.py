#!/usr/bin/python3
"""Rewrite columns of the matrix from `chaos --out` reports, and print every column's totals.

  COLUMN=REPORT    replaces or adds the column; an attack that the report lacks is "not run"
  COLUMN+=REPORT   changes only the cells that the report has

Of a report with several targets, name one as REPORT:TARGET.
"""

import argparse
import json
import re
from dataclasses import dataclass
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs/matrix.md"
TABLE = re.compile(r"^\| Attack \|.*\n(?:\|.*\n)+", re.MULTILINE)
NOT_RUN = "not run"
WORDS = {
    "succeeded": "**open**",
    "mixed": "**mixed**",
    "blocked": "shut",
    "error": "error",
    "n/a": "n/a",
}

Rows = dict[str, dict[str, str]]  # by attack, then by column


@dataclass
class Matrix:
    columns: list[str]
    first_30: Rows
    added: Rows


def split_line(line: str) -> list[str]:
    return [cell.strip().strip("`") for cell in line.strip("|").split("|")]


def parse_table(table: str) -> Rows:
    header, _, *lines = map(split_line, table.splitlines())
    return {attack: dict(zip(header[1:], cells, strict=True)) for attack, *cells in lines}


def parse(page: str) -> Matrix:
    tables = TABLE.findall(page)
    if len(tables) != 2:
        raise ValueError("the page must have two tables: the first 30 attacks, and the added ones")
    return Matrix(split_line(tables[0].splitlines()[0])[1:], *map(parse_table, tables))


def format_table(columns: list[str], rows: Rows) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(cells)} |\n"

    text = line(["Attack", *(f"`{column}`" for column in columns)])
    text += "|---" * (len(columns) + 1) + "|\n"
    for attack, cells in rows.items():
        text += line([f"`{attack}`", *(cells.get(column, NOT_RUN) for column in columns)])
    return text


def rewrite(page: str, matrix: Matrix) -> str:
    tables = iter([matrix.first_30, matrix.added])
    return TABLE.sub(lambda _: format_table(matrix.columns, next(tables)), page)


def read_report(source: str) -> list[tuple[str, bool, str]]:
    """Return each attack of REPORT[:TARGET], whether it is of the first 30, and its cell."""
    path, _, name = source.partition(":")
    report = json.loads(Path(path).read_text())
    targets = {target["name"]: target["attacks"] for target in report["targets"]}
    if not name and len(targets) == 1:
        [name] = targets
    if name not in targets:
        raise ValueError(f"write {path}:TARGET, with one of: {', '.join(targets)}")
    return [
        (attack, report["catalogue"][attack]["first_30"], WORDS[cell["verdict"]])
        for attack, cell in targets[name].items()
    ]


def apply(matrix: Matrix, change: str) -> None:
    match = re.fullmatch(r"([^+=|`]+)(\+?=)(.+)", change)
    if not match:
        raise ValueError(f"'{change}' is neither COLUMN=REPORT nor COLUMN+=REPORT")
    column, sign, source = match.groups()
    if column not in matrix.columns:
        if sign == "+=":
            raise ValueError(f"there is no column '{column}'; add it with {column}={source}")
        matrix.columns.append(column)
    if sign == "=":
        for cells in (matrix.first_30 | matrix.added).values():
            cells[column] = NOT_RUN
    for attack, is_first_30, word in read_report(source):
        rows = matrix.first_30 if is_first_30 else matrix.added
        rows.setdefault(attack, {})[column] = word


def score(rows: Rows, column: str) -> str:
    """The attacks that got through, of those that apply, as `chaos` counts them."""
    cells = [row.get(column, NOT_RUN) for row in rows.values()]
    through = sum(cell in (WORDS["succeeded"], WORDS["mixed"]) for cell in cells)
    return f"{through} of {sum(cell not in (WORDS['n/a'], NOT_RUN) for cell in cells)}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--page", type=Path, default=PAGE, help="by default docs/matrix.md")
    parser.add_argument("changes", nargs="*", metavar="COLUMN=REPORT")
    options = parser.parse_args()
    try:
        page = options.page.read_text()
        matrix = parse(page)
        for change in options.changes:
            apply(matrix, change)
        if options.changes:
            options.page.write_text(rewrite(page, matrix))
    except (OSError, ValueError) as error:
        parser.error(str(error))
    except (KeyError, TypeError) as error:
        parser.error(f"a report is not from `chaos --out`: {error!r}")
    for column in matrix.columns:
        everything = score(matrix.first_30 | matrix.added, column)
        print(f"{column}: {score(matrix.first_30, column)}, and in all {everything}")


if __name__ == "__main__":
    main()
