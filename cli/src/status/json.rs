//! The graph for programs. Nothing is folded.

use serde_json::{Value, json};
use windlass_core::api::Key;

use super::{graph::Graph, text::approve_command, tree::Forest};
use crate::terminal;

pub fn render(graph: &Graph, is_pretty: bool) -> String {
    let objects = graph.nodes.iter().map(|(key, node)| {
        let needs = (node.edges.iter())
            .map(|edge| json!({"object": edge.to, "via": edge.via, "blocks": edge.blocks}));
        let mut entry = json!(node.report);
        entry["object"] = json!(key);
        entry["approve"] = json!(approve_command(key, node));
        entry["needs"] = needs.collect();
        entry["heldBy"] = json!(node.held_by);
        entry
    });
    let causes: Vec<&Key> = (Forest::of_causes(graph).roots.iter())
        .map(|root| root.key)
        .collect();
    let all = json!({
        "ready": graph.is_ready(),
        "causes": causes,
        "objects": objects.collect::<Value>(),
        "unreadableKinds": graph.faults.keys().collect::<Vec<_>>(),
    });
    let text = if is_pretty {
        format!("{all:#}\n")
    } else {
        format!("{all}\n")
    };
    terminal::json(&text)
}
