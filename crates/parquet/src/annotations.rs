//! Changing the logical types with which a schema annotates its byte arrays.

use std::sync::Arc;

use parquet::basic::{ConvertedType, EdgeInterpolationAlgorithm, LogicalType, Type as Stored};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};
use prodelta_core::{DataType, Error, Result};

/// For each byte array by its position among the leaves, its new logical type if it gets one.
type Edit<'a> = dyn FnMut(usize, &Type) -> Result<Option<Option<LogicalType>>> + 'a;

/// `schema` with plain bytes in place of text, which a decoder then does not check.
pub(crate) fn without_text(schema: &SchemaDescriptor) -> Result<SchemaDescriptor> {
    edited(schema, &mut |_, leaf| {
        Ok((leaf.get_basic_info().converted_type() == ConvertedType::UTF8).then_some(None))
    })
}

/// `schema` with its geometries and geographies marked. `leaves` has the type of each column.
pub(crate) fn with_spatial_types(
    schema: &SchemaDescriptor,
    leaves: &[&DataType],
) -> Result<SchemaDescriptor> {
    edited(schema, &mut |position, _| {
        Ok(match leaves.get(position) {
            Some(DataType::Geometry { crs }) => {
                Some(Some(LogicalType::geometry(Some(crs.clone()))))
            }
            Some(DataType::Geography { crs, algorithm }) => {
                Some(Some(LogicalType::geography(Some(crs.clone()), Some(edges(algorithm)?))))
            }
            _ => None,
        })
    })
}

fn edges(algorithm: &str) -> Result<EdgeInterpolationAlgorithm> {
    Ok(match algorithm.to_ascii_uppercase().as_str() {
        "SPHERICAL" => EdgeInterpolationAlgorithm::SPHERICAL,
        "VINCENTY" => EdgeInterpolationAlgorithm::VINCENTY,
        "THOMAS" => EdgeInterpolationAlgorithm::THOMAS,
        "ANDOYER" => EdgeInterpolationAlgorithm::ANDOYER,
        "KARNEY" => EdgeInterpolationAlgorithm::KARNEY,
        _ => return Err(Error::unsupported(format!("Parquet has no `{algorithm}` edges"))),
    })
}

fn edited(schema: &SchemaDescriptor, edit: &mut Edit<'_>) -> Result<SchemaDescriptor> {
    rebuilt(&schema.root_schema_ptr(), &mut 0, edit).map(SchemaDescriptor::new)
}

fn rebuilt(node: &TypePtr, leaves: &mut usize, edit: &mut Edit<'_>) -> Result<TypePtr> {
    if let Type::GroupType { basic_info, fields } = &**node {
        let fields = fields.iter().map(|it| rebuilt(it, leaves, edit)).collect::<Result<_>>()?;
        return Ok(Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields }));
    }
    *leaves += 1;
    let is_bytes = node.get_physical_type() == Stored::BYTE_ARRAY;
    let Some(logical) = edit(*leaves - 1, node)?.filter(|_| is_bytes) else {
        return Ok(node.clone());
    };
    let info = node.get_basic_info();
    let leaf = Type::primitive_type_builder(info.name(), Stored::BYTE_ARRAY)
        .with_repetition(info.repetition())
        .with_id(info.has_id().then(|| info.id()))
        .with_logical_type(logical);
    Ok(Arc::new(leaf.build()?))
}
