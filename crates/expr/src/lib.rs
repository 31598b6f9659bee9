//! Spark SQL expressions over Arrow: parsing, evaluation and pruning.
