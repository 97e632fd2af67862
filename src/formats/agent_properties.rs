//! An agent as rocprofv3 describes it, in its database and its JSON alike.

use crate::model::Agent;
use serde_json::{Map, Value, json};

/// Properties that are columns in CSV, and in JSON a key of an object.
const NESTED: [(&str, &str, &str); 8] = [
    ("workgroup_max_dim_x", "workgroup_max_dim", "x"),
    ("workgroup_max_dim_y", "workgroup_max_dim", "y"),
    ("workgroup_max_dim_z", "workgroup_max_dim", "z"),
    ("grid_max_dim_x", "grid_max_dim", "x"),
    ("grid_max_dim_y", "grid_max_dim", "y"),
    ("grid_max_dim_z", "grid_max_dim", "z"),
    ("fw_version", "fw_version", "uCode"),
    ("sdma_fw_version", "sdma_fw_version", "uCodeSDMA"),
];

pub fn to_json(agent: &Agent) -> Map<String, Value> {
    let mut described = to_columns(agent);
    for (column, object, key) in NESTED {
        if let Some(value) = described.remove(column) {
            described.entry(object).or_insert(json!({}))[key] = value;
        }
    }
    described
}

pub fn to_columns(agent: &Agent) -> Map<String, Value> {
    let known = [
        ("type", json!(if agent.is_gpu { 2 } else { 1 })),
        ("node_id", json!(agent.node)),
        ("logical_node_id", json!(agent.logical_index)),
        ("logical_node_type_id", json!(agent.type_index)),
        (
            "gpu_index",
            agent
                .type_index
                .filter(|_| agent.is_gpu)
                .map_or(json!(-1), Value::from),
        ),
        ("name", json!(agent.name)),
        ("vendor_name", json!(agent.vendor)),
        ("product_name", json!(agent.product)),
        ("model_name", json!(agent.name)),
    ];
    let listed = agent
        .properties
        .iter()
        .map(|(key, value)| (key.clone(), json!(value)));
    listed
        .chain(known.map(|(key, value)| (key.into(), value)))
        .collect()
}

/// Reads an agent from rocprofv3's description, in either of the shapes that its files have.
pub fn from_json(described: &Value) -> Agent {
    let number = |key: &str| described[key].as_u64().map(|number| number as u32);
    let text = |key: &str| described[key].as_str().unwrap_or_default().to_owned();
    let listed = described
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(key, value)| Some((key.clone(), value.as_u64()?)));
    let nested = NESTED.iter().filter_map(|&(column, object, key)| {
        Some((column.into(), described[object][key].as_u64()?))
    });
    Agent {
        is_gpu: described["type"] == 2 || described["type"] == "GPU",
        node: number("node_id").unwrap_or(0),
        logical_index: number("logical_node_id").unwrap_or(0),
        type_index: number("logical_node_type_id").or(number("gpu_index")),
        name: text("name"),
        product: text("product_name"),
        vendor: text("vendor_name"),
        properties: listed.chain(nested).collect(),
        ..Agent::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_become_columns_and_back() {
        let described = json!({ "type": 2, "cu_count": 256, "grid_max_dim": { "x": 7, "y": 8, "z": 9 }, "fw_version": { "uCode": 38 } });
        let agent = from_json(&described);
        let columns = to_columns(&agent);
        let again = to_json(&agent);
        assert_eq!(
            [&columns["grid_max_dim_y"], &columns["fw_version"]],
            [8, 38]
        );
        assert!(
            described
                .as_object()
                .unwrap()
                .iter()
                .all(|(key, value)| again[key] == *value),
            "{again:?}"
        );
    }
}
