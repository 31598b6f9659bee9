"""Writes zones.tsv from the table by which Apache Spark rebases timestamps. It needs pyspark."""

import json
from collections import defaultdict
from pathlib import Path
from zipfile import ZipFile

import pyspark

# Spark has this many entries for the Julian centuries, which `gregorian_day` computes instead.
CENTURIES = 13


def main() -> None:
    jar = next(Path(pyspark.__file__).parent.glob("jars/spark-sql-api_*.jar"))
    zones = json.loads(ZipFile(jar).read("julian-gregorian-rebase-micros.json"))
    utc = next(zone for zone in zones if zone["tz"] == "UTC")
    names: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for zone in zones:
        switches, shifts = zone["switches"], zone["diffs"]
        offset, shift = utc["switches"][CENTURIES] - switches[CENTURIES], shifts[CENTURIES]
        moved = [
            (at - offset, by + shift) for at, by in zip(utc["switches"], utc["diffs"], strict=True)
        ]
        if moved != list(zip(switches, shifts, strict=True))[: CENTURIES + 1] or shifts[-1]:
            raise ValueError(f"{zone['tz']} does not fit the format")
        pairs = zip(switches[CENTURIES + 1 :], shifts[CENTURIES:-1], strict=True)
        names[(offset, *(number for pair in pairs for number in pair))].append(zone["tz"])
    lines = ["\t".join([" ".join(alike), *map(str, key)]) + "\n" for key, alike in names.items()]
    Path(__file__).with_name("zones.tsv").write_text("".join(lines), "utf-8")


if __name__ == "__main__":
    main()
