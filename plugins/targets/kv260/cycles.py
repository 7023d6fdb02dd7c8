"""The engine's cycles for a layer table, by formula. A test holds it within 10% of the Verilog's simulation."""

from collections.abc import Sequence

from .abi import QUEUE_ROWS, ROW_WORDS, Operation
from .schedule import Fields

PIPELINE = 40  # from a row's last tap to the next row's first
DDR_LATENCY = 80  # with the way through the engine's port
WORD = 1.05  # cycles that a port takes for a word, with DDR's pauses for refresh


def taps(row: Fields) -> int:
    """Cycles in which a row keeps the walker busy. A group takes a cycle for each tap, or for each result if more."""
    each, (whole, rest) = row["blocks"] * row["tap_rows"] * row["tap_columns"], divmod(row["columns"], row["group"])
    return row["rows"] * (whole * max(each, row["group"]) + (max(each, rest) if rest else 0))


def finishes(rows: Sequence[Fields]) -> list[int]:
    """For each row, the cycle by which it and all before it are done, with its results stored.

    A row starts when it has been fetched, its unit is free, and the rows that it waits for are done.
    """
    done: dict[str, list[float]] = {unit: [0] for unit in ("maps", "constants", "computed", "stored")}
    fetched, latest, result = float(DDR_LATENCY), 0.0, []
    for row in rows:
        operation, first, second = row["operation"], row["first_wait"], row["second_wait"]
        own = done["computed" if operation >= Operation.DENSE else "constants" if operation else "maps"]
        fetched = max(fetched + ROW_WORDS + 1, own[max(len(own) - QUEUE_ROWS - 1, 0)])
        if operation >= Operation.DENSE:
            own.append(max(fetched, own[-1], done["maps"][first], done["constants"][second]) + taps(row) + PIPELINE)
            if row["store"]:
                done["stored"].append(max(own[-1] + DDR_LATENCY, done["stored"][-1] + row["words"] * WORD))
        else:
            asked = max(fetched, done["computed"][first], done["stored"][second])
            own.append(max(asked + DDR_LATENCY, own[-1] + 1) + row["words"] * WORD)
        latest = max(latest, own[-1], done["stored"][-1])
        result.append(round(latest))
    return result


def cycles(rows: Sequence[Fields]) -> int:
    return finishes(rows)[-1] if rows else 0
