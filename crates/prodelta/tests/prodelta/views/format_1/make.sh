#!/bin/sh
# Stores the views here. Its argument is a prodelta command that writes format version 1.
set -eu
prodelta=$1
cd "$(dirname "$0")"
rm -rf source right wrong wrapped
printf 'id,n,price\n1,3,129.95\n2,7,187782.63\n' | "$prodelta" write source - --input-format csv
view() { "$prodelta" view create "$1" --source t=source --sql "$2"; }
view right "SELECT n / 2 AS half, n / 1e3 AS share, 'a\\t' AS path, 1 AS one, count(*) AS rows
  FROM t WHERE price * 0.5 > 1 GROUP BY n"
view wrong "SELECT n / 2 AS half, coalesce(price, 0.0) AS price FROM t WHERE price = 129.95"
view wrapped "SELECT n + 9223372036854775807 AS x FROM t"
# The tests put the place of their copy in the stead of this one.
sed -i "s|file://$(pwd -P)|file:///lake|g" ./*/_delta_log/*.json ./*/_delta_log/*.crc
