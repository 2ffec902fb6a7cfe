//! The report's table of variants, with their test statuses and package sizes.

use serde::Serialize;

use crate::lifecycle::test_status::{TestStatus, TestStatuses};
use crate::manifest::ArtifactKind;
use crate::model::format::Format;
use crate::model::variant_name::VariantName;
use crate::plan::Plan;
use crate::plan::axis_value::title;
use crate::plan::platform::Platform;
use crate::plan::retirement::SUPPORTED_AXES;
use crate::plan::variant::Variant;
use crate::sys::text;

/// All variants, with a row for each combination of toolkit versions and a column for each backend and platform.
#[derive(Debug, Serialize)]
pub struct Grid<'a> {
    columns: Vec<GridColumn<'a>>,
    rows: Vec<GridRow<'a>>,
}

/// The heading of a column.
#[derive(Debug, PartialEq, Hash, Serialize)]
struct GridColumn<'a> {
    backend: Option<&'a str>,
    platform: Platform,
}

/// The variants that have the same toolkit versions.
#[derive(Debug, Serialize)]
struct GridRow<'a> {
    title: String,
    /// A cell for each column. A cell holds several variants if they differ only on other axes.
    cells: Vec<Vec<GridVariant<'a>>>,
}

/// One variant in a cell.
#[derive(Debug, Serialize)]
struct GridVariant<'a> {
    name: &'a VariantName,
    state: TestStatus,
    deprecated: bool,
    sizes: Vec<PackageSize>,
}

/// The size of one of a variant's packages.
#[derive(Debug, Serialize)]
struct PackageSize {
    format: Format,
    /// The size as people read it, such as `1.50 MiB`.
    size: String,
}

impl<'a> Grid<'a> {
    /// Arranges the plan's variants. Rows and columns are in the order of their first variant.
    pub fn new(plan: &'a Plan, statuses: &TestStatuses) -> Self {
        let columns = text::unique(plan.variants.iter().map(GridColumn::of));
        let mut rows = Vec::new();
        for title in text::unique(plan.variants.iter().map(row_title)) {
            let in_row: Vec<&Variant> = plan.variants.iter().filter(|variant| row_title(variant) == title).collect();
            let mut cells = Vec::new();
            for column in &columns {
                let in_cell = in_row.iter().filter(|variant| GridColumn::of(variant) == *column);
                cells.push(in_cell.map(|variant| GridVariant::new(variant, statuses)).collect());
            }
            rows.push(GridRow { title, cells });
        }
        Self { columns, rows }
    }
}

impl<'a> GridColumn<'a> {
    fn of(variant: &'a Variant) -> Self {
        Self { backend: variant.axes.get("backend").map(String::as_str), platform: variant.platform }
    }
}

impl<'a> GridVariant<'a> {
    /// Describes one variant. Debug symbols and SBOMs are left out of its package sizes.
    fn new(variant: &'a Variant, statuses: &TestStatuses) -> Self {
        let mut sizes = Vec::new();
        for artifact in statuses.artifacts(variant) {
            if !matches!(artifact.kind, ArtifactKind::Debug | ArtifactKind::Sbom)
                && let Some(size) = artifact.size
            {
                sizes.push(PackageSize { format: artifact.kind.format(), size: text::size(size) });
            }
        }
        Self { name: &variant.name, state: statuses.of(variant), deprecated: variant.notice.is_some(), sizes }
    }
}

/// Returns the title of a variant's row, such as `CUDA 10.1, cuDNN 7`.
fn row_title(variant: &Variant) -> String {
    let mut toolkits = Vec::new();
    for axis in SUPPORTED_AXES {
        if let Some(version) = variant.axes.get(axis) {
            toolkits.push(title(axis, version));
        }
    }
    if toolkits.is_empty() { "No CUDA".to_owned() } else { toolkits.join(", ") }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::lifecycle::test_util::nothing_built;
    use crate::plan::test_util::plan;

    #[test]
    fn each_variant_is_in_the_cell_of_its_toolkits_and_its_backend() {
        let plan = plan("[matrix]\nbackend = ['cpu', 'gpu']\ncuda = 10.1\ncudnn = 7");
        let cell = |name| json!([{ "name": name, "state": "not-built", "deprecated": false, "sizes": [] }]);
        let expected = json!({
            "columns": [
                { "backend": "cpu", "platform": "linux-x86_64" },
                { "backend": "gpu", "platform": "linux-x86_64" },
            ],
            "rows": [
                { "title": "No CUDA", "cells": [cell("cpu"), []] },
                { "title": "CUDA 10.1, cuDNN 7", "cells": [[], cell("gpu-cu101")] },
            ],
        });
        assert_eq!(serde_json::to_value(Grid::new(&plan, &nothing_built())).unwrap(), expected);
    }
}
