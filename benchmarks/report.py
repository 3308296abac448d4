"""What a section returns, and its Markdown."""

from dataclasses import dataclass, field
from typing import Literal

Cell = str | int | float | None


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[dict[str, Cell]]
    note: str = ""


@dataclass(frozen=True)
class Target:
    name: str
    value: float | None  # None if it was not measured.
    bound: Literal["at least", "at most"]
    limit: float
    unit: str = "x"
    stretch: bool = False  # Reported, but missing it is no failure.

    @property
    def met(self) -> bool | None:
        if self.value is None:
            return None
        return self.value >= self.limit if self.bound == "at least" else self.value <= self.limit


@dataclass
class Findings:
    """What one section has measured."""

    tables: list[Table] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # Any of these voids the section's figures.

    def extend(self, other: "Findings") -> None:
        self.tables += other.tables
        self.targets += other.targets
        self.notices += other.notices
        self.faults += other.faults

    @property
    def passed(self) -> bool:
        return not self.faults and all(target.stretch or target.met is not False for target in self.targets)


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator is not None and denominator else None


def cell_text(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:,.{2 if abs(cell) < 10 else 1 if abs(cell) < 100 else 0}f}"
    return "" if cell is None else str(cell)


def table_markdown(table: Table) -> str:
    names = [name for name in table.rows[0] if any(row[name] is not None for row in table.rows)]
    columns = []
    for name in names:
        texts = [name, *(cell_text(row[name]) for row in table.rows)]
        width = max(3, *map(len, texts))
        numeric = any(isinstance(row[name], (int, float)) for row in table.rows)
        heading, *cells = (text.rjust(width) if numeric else text.ljust(width) for text in texts)
        columns.append([heading, "-" * (width - 1) + (":" if numeric else "-"), *cells])
    lines = "\n".join("| " + " | ".join(line) + " |" for line in zip(*columns))
    return "\n\n".join(part for part in (f"### {table.title}", lines, table.note) if part)


def findings_markdown(findings: Findings) -> str:
    faults = (f"**Fault:** {fault}" for fault in findings.faults)
    return "\n\n".join([*map(table_markdown, findings.tables), *findings.notices, *faults])


def targets_table(sections: list[Findings]) -> Table:
    verdicts = {True: "met", False: "**missed**", None: "not measured"}
    rows: list[dict[str, Cell]] = [
        {
            "Figure": target.name,
            "Measured": "" if target.value is None else cell_text(target.value) + target.unit,
            "Goal": f"{target.bound} {target.limit:g}{target.unit}" + (" (stretch)" if target.stretch else ""),
            "Result": "**void**" if findings.faults else verdicts[target.met],
        }
        for stretch in (False, True)
        for findings in sections
        for target in findings.targets
        if target.stretch == stretch
    ]
    return Table("Targets", rows)
