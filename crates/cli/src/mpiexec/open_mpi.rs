//! Open MPI's values of `-map-by` and `-bind-to`, in Hydra's terms.

use anyhow::{Result, bail};

use super::plan::Plan;
use crate::flags::count;

/// Qualifiers that allow what Candor always allows.
const PERMISSIONS: [&str; 5] = ["oversubscribe", "overload-allowed", "if-supported", "span", "hwtcpus"];

fn fields(value: &str) -> Vec<&str> {
    value.split(':').filter(|field| !PERMISSIONS.contains(field)).collect()
}

pub fn bind_to(plan: &mut Plan, value: &str) -> Result<()> {
    let value = fields(&value.to_ascii_lowercase()).join(":");
    // `-map-by X:PE=4 -bind-to core` means four cores.
    if value == "core" && plan.has_cores_per_rank { Ok(()) } else { plan.export("CANDOR_BIND_TO", value) }
}

pub fn map_by(plan: &mut Plan, value: &str) -> Result<()> {
    let value = value.to_ascii_lowercase();
    let mut fields = fields(&value);
    let cores = fields.extract_if(.., |field| field.starts_with("pe=")).last();
    if let Some(cores) = cores {
        plan.export("CANDOR_BIND_TO", format!("core:{}", count(&cores["pe=".len()..])?))?;
        plan.has_cores_per_rank = true;
    }
    match fields[..] {
        [] | ["" | "slot"] => {}
        ["core"] if cores.is_some() => {}
        ["node"] => plan.by_host = true,
        ["ppr", ranks, "node"] => plan.per_host = Some(count(ranks)?),
        ["ppr", ..] => bail!("ppr counts only ranks on a node; use ppr:COUNT:node, and -map-by for the rest"),
        _ => plan.export("CANDOR_MAP_BY", fields.join(":"))?,
    }
    Ok(())
}
