//! Our own computations as functions that DataFusion can call.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature,
    Volatility,
};
use prodelta_core::Result;
use xxhash_rust::xxh3::xxh3_128;

use super::{external, with_one_nan};

/// Takes the operands and the number of rows. Each array has a value for every row, or one for all.
type Compute = dyn Fn(Vec<ArrayRef>, usize) -> Result<ArrayRef> + Send + Sync;

/// DataFusion plans nested calls in cubic time, so longer chains become one call.
const MAX_NESTED: usize = 8;

/// A DataFusion function that runs one step of a `prodelta-expr` expression.
pub(super) struct Kernel {
    pub(super) name: String,
    /// Tells apart kernels of one name and type that compute different things, so that DataFusion
    /// does not merge them as a common subexpression.
    pub(super) identity: u128,
    pub(super) data_type: DataType,
    /// Whether it can raise an error, and so must not see rows that an `AND` or `OR` has ruled out.
    pub(super) may_fail: bool,
    pub(super) compute: Arc<Compute>,
}

impl Kernel {
    pub(super) fn call(self, mut operands: Vec<Expr>) -> Expr {
        let first = operands.first().and_then(Self::called_by);
        let chain = std::iter::successors(first, |(_, args)| Self::called_by(args.first()?));
        match first.filter(|_| chain.count() >= MAX_NESTED) {
            Some((first, args)) => {
                let (fused, args) = (self.after(first, args.len()), args.to_vec());
                operands.splice(..1, args);
                ScalarUDF::from(fused).call(operands)
            }
            None => ScalarUDF::from(self).call(operands),
        }
    }

    /// The kernel that `expr` calls, and its operands.
    pub(super) fn called_by(expr: &Expr) -> Option<(&Self, &[Expr])> {
        let Expr::ScalarFunction(call) = expr else { return None };
        Some((call.func.inner().downcast_ref()?, &call.args))
    }

    /// Fuses two kernels into one. `first` takes the first `width` operands, and `self` takes its
    /// result and the remaining operands.
    fn after(self, first: &Self, width: usize) -> Self {
        let identity = xxh3_128(format!("{:?} {width} {:?}", first.key(), self.key()).as_bytes());
        let (inner, outer) = (first.compute.clone(), self.compute);
        let compute = Arc::new(move |mut operands: Vec<ArrayRef>, rows| {
            let rest = operands.split_off(width);
            outer([vec![inner(operands, rows)?], rest].concat(), rows)
        });
        let (name, may_fail) =
            (format!("{}.{}", first.name, self.name), first.may_fail || self.may_fail);
        Self { name, identity, data_type: self.data_type, may_fail, compute }
    }

    fn key(&self) -> (&str, u128, &DataType) {
        (&self.name, self.identity, &self.data_type)
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> = LazyLock::new(|| {
            Signature::one_of(
                vec![TypeSignature::VariadicAny, TypeSignature::Nullary],
                Volatility::Immutable,
            )
        });
        &ANY
    }

    fn return_type(&self, _: &[DataType]) -> DataFusionResult<DataType> {
        Ok(self.data_type.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DataFusionResult<ColumnarValue> {
        let is_constant = call.args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_)));
        let rows = if is_constant { call.number_rows.min(1) } else { call.number_rows };
        let operands = call.args.into_iter().map(|operand| operand.into_array(1));
        let values = (self.compute)(operands.collect::<DataFusionResult<_>>()?, rows);
        let values = values.and_then(|values| with_one_nan(&values)).map_err(external)?;
        Ok(match values.len() == 1 && (is_constant || rows > 1) {
            true => ColumnarValue::Scalar(ScalarValue::try_from_array(&values, 0)?),
            false => ColumnarValue::Array(values),
        })
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
