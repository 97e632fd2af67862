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

/// AMD's loader fails on an agent that lacks any of these numbers. A key with a dot is of an inner object.
const REQUIRED: &str = "size cpu_cores_count simd_count mem_banks_count caches_count io_links_count cpu_core_id_base
    simd_id_base max_waves_per_simd lds_size_in_kb gds_size_in_kb num_gws wave_front_size num_xcc cu_count array_count
    num_shader_banks simd_arrays_per_engine cu_per_simd_array simd_per_cu max_slots_scratch_cu gfx_target_version
    vendor_id device_id location_id domain drm_render_minor num_sdma_engines num_sdma_xgmi_engines
    num_sdma_queues_per_engine num_cp_queues max_engine_clk_ccompute max_engine_clk_fcompute cu_per_engine
    max_waves_per_cu family_id workgroup_max_size grid_max_size local_mem_size hive_id gpu_id logical_node_type_id
    workgroup_max_dim.x workgroup_max_dim.y workgroup_max_dim.z grid_max_dim.x grid_max_dim.y grid_max_dim.z
    fw_version.uCode fw_version.Major fw_version.Minor fw_version.Stepping sdma_fw_version.uCodeSDMA sdma_fw_version.uCodeRes";

/// The key that lists those of the required keys whose zero stands for an unknown value.
const UNKNOWN_KEYS: &str = "hsaprof_unknown";

/// The fields of the driver's `capability` from its lowest bit on, each with its number of bits.
#[rustfmt::skip]
const CAPABILITY_FIELDS: [(&str, u32); 23] = [
    ("HotPluggable", 1), ("HSAMMUPresent", 1), ("SharedWithGraphics", 1), ("QueueSizePowerOfTwo", 1),
    ("QueueSize32bit", 1), ("QueueIdleEvent", 1), ("VALimit", 1), ("WatchPointsSupported", 1),
    ("WatchPointsTotalBits", 4), ("DoorbellType", 2), ("AQLQueueDoubleMap", 1), ("DebugTrapSupported", 1),
    ("WaveLaunchTrapOverrideSupported", 1), ("WaveLaunchModeSupported", 1), ("PreciseMemoryOperationsSupported", 1),
    ("DEPRECATED_SRAM_EDCSupport", 1), ("Mem_EDCSupport", 1), ("RASEventNotify", 1), ("ASICRevision", 4),
    ("SRAM_EDCSupport", 1), ("SVMAPISupported", 1), ("CoherentHostAccess", 1), ("DebugSupportedFirmware", 1),
];

fn capability_fields(mut bits: u64) -> Value {
    let mut fields = json!({});
    for (name, width) in CAPABILITY_FIELDS {
        fields[name] = json!(bits & ((1 << width) - 1));
        bits >>= width;
    }
    fields
}

fn capability_bits(fields: &Value) -> Option<u64> {
    let mut highest_first = CAPABILITY_FIELDS.iter().rev();
    highest_first.try_fold(0, |bits: u64, (name, width)| {
        Some(bits << width | fields[name].as_u64()?)
    })
}

/// amdgpu's number for the family of a GPU's architecture.
fn gpu_family(architecture: &str) -> Option<u64> {
    let families = [
        ("gfx9", 141),
        ("gfx101", 143),
        ("gfx1030", 143),
        ("gfx1100", 145),
        ("gfx1101", 145),
        ("gfx1102", 145),
        ("gfx120", 152),
    ];
    let (_, family) = families
        .into_iter()
        .find(|(start, _)| architecture.starts_with(start))?;
    Some(family)
}

fn value_at<'a>(described: &'a mut Value, key: &str) -> &'a mut Value {
    key.split('.')
        .fold(described, |inner, name| &mut inner[name])
}

/// `handle` is the number by which the file's records name the agent.
pub fn to_json(agent: &Agent, handle: u64) -> Value {
    let mut columns = to_columns(agent);
    for (column, object, key) in NESTED {
        if let Some(value) = columns.remove(column) {
            columns.entry(object).or_insert(json!({}))[key] = value;
        }
    }
    let mut described = Value::from(columns);
    let mut unknown = Vec::new();
    for key in REQUIRED.split_whitespace() {
        let value = value_at(&mut described, key);
        if value.is_null() {
            *value = json!(0);
            unknown.push(key);
        }
    }
    let capability = agent.properties.get("capability").copied();
    unknown.extend(capability.is_none().then_some("capability"));
    described["capability"] = capability_fields(capability.unwrap_or(0));
    described["id"] = json!({ "handle": handle });
    for list in ["mem_banks", "caches", "io_links"] {
        described[list] = json!([]);
    }
    described[UNKNOWN_KEYS] = json!(unknown);
    described
}

/// A description without the zeros that stand for unknown values.
fn without_unknown(described: &Value) -> Value {
    let mut known = described.clone();
    let listed = described[UNKNOWN_KEYS].as_array().into_iter().flatten();
    for key in listed.filter_map(Value::as_str) {
        if let Some(value) = known.pointer_mut(&format!("/{}", key.replace('.', "/"))) {
            *value = Value::Null;
        }
    }
    known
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
    let family = gpu_family(&agent.name).map(|family| ("family_id".into(), json!(family)));
    family
        .into_iter()
        .chain(listed)
        .chain(known.map(|(key, value)| (key.into(), value)))
        .collect()
}

/// Reads an agent from rocprofv3's description, in either of the shapes that its files have.
pub fn from_json(described: &Value) -> Agent {
    let described = &without_unknown(described);
    let number = |key: &str| u32::try_from(described[key].as_u64()?).ok();
    let text = |key: &str| described[key].as_str().unwrap_or_default().to_owned();
    let listed = described
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(key, value)| Some((key.clone(), value.as_u64()?)));
    let nested = NESTED.iter().filter_map(|&(column, object, key)| {
        Some((column.into(), described[object][key].as_u64()?))
    });
    let capability =
        capability_bits(&described["capability"]).map(|bits| ("capability".into(), bits));
    Agent {
        is_gpu: described["type"] == 2 || described["type"] == "GPU",
        node: number("node_id").unwrap_or(0),
        logical_index: number("logical_node_id").unwrap_or(0),
        type_index: number("logical_node_type_id").or(number("gpu_index")),
        name: text("name"),
        product: text("product_name"),
        vendor: text("vendor_name"),
        properties: listed.chain(nested).chain(capability).collect(),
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
        let again = to_json(&agent, 1);
        assert_eq!(
            [&columns["grid_max_dim_y"], &columns["fw_version"]],
            [8, 38]
        );
        assert_eq!(again["grid_max_dim"], described["grid_max_dim"]);
        assert_eq!(again["fw_version"]["uCode"], 38);
        assert_eq!(to_json(&from_json(&again), 1), again);
    }
}
