"""One function per table, named after it. Every table has a column `id` to sort by."""
