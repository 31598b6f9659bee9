"""The tables in spec/conformance.md are what the conformance kit finds."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from command import BINARY

KIT = BINARY.with_name("prodelta-conformance")
READER = Path(__file__).with_name("conformance_reader.py")
WRITER = Path(__file__).with_name("conformance_writer.py")
PAGE = Path(__file__).parents[1] / "spec/conformance.md"
COLUMNS = {"prodelta": 1, "spark": 2, "deltalake": 3, "duckdb": 4}


def generate(folder: Path, *options: str) -> Path:
    subprocess.run([KIT, "generate", folder, "--seed=0", *options], check=True)
    return folder


def published(engine: str, role: str = "readers") -> dict[str, str]:
    table = PAGE.read_text().split(f"## Results for {role}")[1].split("\n## ")[0].splitlines()
    rows = [[cell.strip(" `") for cell in line.split("|")[1:]] for line in table if line[:1] == "|"]
    return {row[0]: row[COLUMNS[engine]] for row in rows[2:]}


def found(engine: str, cases: Path) -> dict[str, str]:
    reader = [] if engine == "prodelta" else ["--", sys.executable, str(READER), engine]
    report = subprocess.run([KIT, "run", cases, "--json", *reader], stdout=subprocess.PIPE)
    return summary(report.stdout, ("right", "refused", "wrong", "broken"))


def written(engine: str, folder: Path, *options: str) -> dict[str, str]:
    command = [KIT, "write", folder, "--seed=0", "--json", *options]
    writer = ["--", sys.executable, str(WRITER), engine]
    report = subprocess.run([*command, *writer], stdout=subprocess.PIPE)
    return summary(report.stdout, ("right", "wrong", "broken", "refused", "not offered"))


def summary(report: bytes, shown: tuple[str, ...]) -> dict[str, str]:
    verdicts: dict[str, Counter[str]] = {}
    for result in json.loads(report)["results"]:
        verdicts.setdefault(result["feature"], Counter())[result["verdict"].replace("_", " ")] += 1
    return {
        feature: ", ".join(f"{counts[verdict]} {verdict}" for verdict in shown if counts[verdict])
        for feature, counts in verdicts.items()
    }


@pytest.mark.parametrize("engine", ["prodelta", "deltalake", "duckdb"])
def test_every_feature(engine: str, tmp_path: Path) -> None:
    assert found(engine, generate(tmp_path)) == published(engine)


def test_spark_on_the_features_that_shape_a_read(tmp_path: Path) -> None:
    """All the cases would take Spark several minutes."""
    features = ["changeDataFeed", "columnMapping-id", "typeWidening", "v2Checkpoint"]
    cases = generate(tmp_path, "--mixtures=0", f"--features={','.join(features)}")
    assert found("spark", cases) == {feature: published("spark")[feature] for feature in features}


@pytest.mark.parametrize("engine", ["prodelta", "deltalake"])
def test_writing_every_feature(engine: str, tmp_path: Path) -> None:
    assert written(engine, tmp_path) == published(engine, "writers")


def test_spark_writing_deletion_vectors(tmp_path: Path) -> None:
    """All the cases would take Spark several minutes."""
    expected = {"deletionVectors": published("spark", "writers")["deletionVectors"]}
    assert written("spark", tmp_path, "--features=deletionVectors") == expected
