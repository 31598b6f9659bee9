//! What the steps of one plan share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use prodelta_core::{MemoryBudget, Result, Runtime};
use prodelta_log::VectorReader;

use crate::columns::{Origin, Pairing, Shape, Target};

/// The request, origins and resources of a plan. Cheap to clone.
#[derive(Debug, Clone)]
pub(crate) struct Prepared {
    pub(crate) target: Arc<Target>,
    /// Never empty.
    pub(crate) origins: Arc<[Origin]>,
    pub(crate) budget: MemoryBudget,
    pub(crate) runtime: Runtime,
    pub(crate) vectors: VectorReader,
    shapes: Arc<Mutex<HashMap<Pairing, Arc<Shape>>>>,
}

impl Prepared {
    pub(crate) fn new(target: Target, origins: Vec<Origin>) -> Self {
        let context = origins.last().map(|origin| origin.storage().context().clone());
        let context = context.unwrap_or_default();
        Self {
            target: Arc::new(target),
            origins: origins.into(),
            budget: context.runtime.budget(),
            runtime: context.runtime,
            vectors: VectorReader::default(),
            shapes: Arc::default(),
        }
    }

    /// The working columns under `pairing`, computed once for all steps.
    pub(crate) fn shape(&self, pairing: Pairing) -> Result<Arc<Shape>> {
        let mut shapes = self.shapes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = shapes.get(&pairing) {
            return Ok(known.clone());
        }
        let shape = Arc::new(self.target.shape(pairing)?);
        shapes.insert(pairing, shape.clone());
        Ok(shape)
    }
}
