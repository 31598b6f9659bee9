"""Tables whose data files were written under older names and types."""

from testdata.spark_table import CHANGE_FEED, SparkTable


def _people(start: int, end: int) -> str:
    return f"""
        SELECT id, if(id % 2 = 0, 'north', 'south') AS region, concat('name-', id) AS `full name`,
            named_struct('city', concat('city-', id), 'zip', id * 100) AS address,
            array(named_struct('kind', 'home', 'number', id)) AS phones,
            map('k', named_struct('score', id)) AS scores, concat('note-', id) AS note
        FROM range({start}, {end})"""


def column_mapping_name(t: SparkTable) -> None:
    t.create(_people(0, 6), {"delta.columnMapping.mode": "name"}, "PARTITIONED BY (region)")
    # Spark refuses CREATE TABLE AS SELECT with both column mapping and the feed.
    t.set_properties(CHANGE_FEED)
    t.sql(f"UPDATE {t} SET address.zip = -1 WHERE id = 1")
    t.save_rows()
    t.save_feed(1, 2)
    t.sql(f"ALTER TABLE {t} RENAME COLUMN region TO `sales.area`")
    t.sql(f"ALTER TABLE {t} RENAME COLUMN address.city TO town")
    t.sql(f"ALTER TABLE {t} DROP COLUMNS (note, address.zip)")
    t.save_rows()
    t.sql(f"ALTER TABLE {t} ADD COLUMNS (note string, address.zip bigint)")
    t.insert(_people(6, 10))
    t.sql(f"DELETE FROM {t} WHERE id IN (2, 8)")
    t.save_rows()
    t.save_feed(7, 8)


def column_mapping_id(t: SparkTable) -> None:
    t.create(_people(0, 6), {"delta.columnMapping.mode": "id"}, "PARTITIONED BY (region)")
    t.save_rows()
    t.sql(f"ALTER TABLE {t} RENAME COLUMN phones.element.kind TO label")
    t.sql(f"ALTER TABLE {t} DROP COLUMN note")
    t.sql(f"ALTER TABLE {t} ADD COLUMN note string")
    t.insert(_people(6, 10))
    t.save_rows()


def type_widening(t: SparkTable) -> None:
    t.create(
        """
        SELECT id, float(x) AS f, int(n) AS i, tinyint(id) AS b, int(n) AS i_to_double,
            int(n) AS i_to_decimal, date(day) AS day, CAST(x AS decimal(5,2)) AS dec,
            named_struct('n', smallint(id)) AS record, array(int(n), NULL) AS list,
            map(int(id), float(x)) AS dict
        FROM VALUES (0, 3.4, 2147483647, '2024-02-29'), (1, -0.1, -2147483648, '1969-12-31'),
            (2, NULL, NULL, NULL)
        AS rows(id, x, n, day)""",
        {"delta.enableTypeWidening": "true", "delta.feature.timestampNtz": "supported"},
    )
    t.save_rows()
    t.sql(f"""
        ALTER TABLE {t} ALTER COLUMN f TYPE double, i TYPE bigint, b TYPE smallint,
            i_to_double TYPE double, i_to_decimal TYPE decimal(12,2), day TYPE timestamp_ntz,
            dec TYPE decimal(22,4), record.n TYPE int, list.element TYPE bigint,
            dict.key TYPE bigint, dict.value TYPE double""")
    t.insert("""
        SELECT 3, 3.4D, 5000000000, 300S, 0.5D, 0.25, timestamp_ntz'2024-02-29 12:00:00.000001',
            123456789012345678.1234, named_struct('n', 70000), array(5000000000),
            map(5000000000, 3.4D)""")
    t.save_rows()
    t.sql(f"ALTER TABLE {t} ALTER COLUMN b TYPE bigint")
    t.save_rows()


RECIPES = (column_mapping_name, column_mapping_id, type_widening)
