//! An agent as rocprofv3 describes it, in its database and its JSON alike.

use crate::trace::Agent;
use serde_json::{Map, Value, json};

pub fn to_json(agent: &Agent) -> Map<String, Value> {
    let known = [
        ("type", json!(if agent.is_gpu { 2 } else { 1 })),
        ("node_id", json!(agent.node)),
        ("logical_node_id", json!(agent.logical_index)),
        ("logical_node_type_id", json!(agent.type_index)),
        ("gpu_index", agent.type_index.filter(|_| agent.is_gpu).map_or(json!(-1), Value::from)),
        ("name", json!(agent.name)),
        ("vendor_name", json!(agent.vendor)),
        ("product_name", json!(agent.product)),
        ("model_name", json!(agent.name)),
    ];
    let listed = agent.properties.iter().map(|(key, value)| (key.clone(), json!(value)));
    listed.chain(known.map(|(key, value)| (key.into(), value))).collect()
}

pub fn from_json(described: &Value) -> Agent {
    let number = |key: &str| described[key].as_u64().map(|number| number as u32);
    let text = |key: &str| described[key].as_str().unwrap_or_default().to_owned();
    let listed =
        described.as_object().into_iter().flatten().filter_map(|(key, value)| Some((key.clone(), value.as_u64()?)));
    Agent {
        is_gpu: described["type"] == 2 || described["type"] == "GPU",
        node: number("node_id").unwrap_or(0),
        logical_index: number("logical_node_id").unwrap_or(0),
        type_index: number("logical_node_type_id").or(number("gpu_index")),
        name: text("name"),
        product: text("product_name"),
        vendor: text("vendor_name"),
        properties: listed.collect(),
        ..Agent::default()
    }
}
