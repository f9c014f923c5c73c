//! The bridge and tofu send a plugin the same plans, and choose the same actions.

mod cases;
mod coverage;
mod schemas;
mod spelling;
mod tofu;

use std::collections::BTreeMap;

use rand::SeedableRng;
use serde_json::{Value, json};
use windlass_sdk::untyped::{Provider, Request};
use windlass_terraform::Bridge;

use crate::{
    plugin::{
        Call, Method, Plugin, Schemas, object_type,
        values::{UNKNOWN, ordered},
    },
    rig::{done, state_of, thing},
};
use cases::Case;
use schemas::Dice;

const SEED: u64 = 1;
const CONFIGS_PER_TYPE: usize = 3;

crate::trials![
    protocol_6_plans_are_those_of_tofu,
    protocol_5_plans_are_those_of_tofu,
];

async fn protocol_6_plans_are_those_of_tofu() {
    compare(6, 110).await;
}

async fn protocol_5_plans_are_those_of_tofu() {
    compare(5, 50).await;
}

async fn compare(protocol: u8, types: usize) {
    let (schemas, cases) = generate(protocol, types);
    let plugin = Plugin::new(schemas);
    let by_label = cases.iter().map(|case| (case.label.clone(), case.clone()));
    let by_label: BTreeMap<_, _> = by_label.collect();
    plugin.on(Method::Plan, move |call, reply| {
        let case = &by_label[label(call)];
        if let Some(name) = &case.unknown {
            reply.state[name] = UNKNOWN.into();
        }
        reply.replace.clone_from(&case.replace);
        // Keeps tofu from judging the answer. Only the question is compared.
        reply.legacy = true;
    });

    let actions = tofu::plan(&plugin, &cases).await;
    let mut asked = BTreeMap::new();
    for call in plugin.calls(Method::Plan) {
        asked.entry(label(&call).to_owned()).or_insert(call);
    }
    coverage::check(protocol, &cases, &asked, &actions);

    let bridge = Bridge::start(plugin.options()).await.unwrap();
    let mut faults = Vec::new();
    for case in &cases {
        plugin.take_calls();
        let ours = act(&bridge, case).await;
        let theirs = actions.get(&case.label).map_or("noop", String::as_str);
        let plans = plugin.calls(Method::Plan);
        assert!(!plans.is_empty());
        // As in tofu, a replacement may be planned again, as a create.
        let plans = plans.iter().take(if ours == "replace" { 1 } else { 2 });
        let fault = plans
            .filter_map(|plan| difference(case, plan, &asked[&case.label]))
            .chain((ours != theirs).then(|| format!("{ours}, but tofu would {theirs}")))
            .next();
        faults.extend(fault.map(|fault| describe(case, &fault)));
    }
    let (count, shortest) = (faults.len(), faults.into_iter().min_by_key(String::len));
    let shortest = shortest.unwrap_or_default();
    assert!(count == 0, "{count} cases differ, such as {shortest}");
}

fn generate(protocol: u8, types: usize) -> (Schemas, Vec<Case>) {
    let dice = &mut Dice::seed_from_u64(SEED);
    let (mut resources, mut cases) = (BTreeMap::new(), Vec::new());
    for number in 0..types {
        let type_name = format!("synthetic_t{number}");
        let fields = schemas::resource(dice, protocol);
        for config in 0..CONFIGS_PER_TYPE {
            let label = format!("{number}_{config}");
            cases.extend(cases::pair(dice, &label, &type_name, &fields));
        }
        resources.insert(type_name, fields);
    }
    let schemas = Schemas {
        protocol,
        provider: Vec::new(),
        resources,
        version: 0,
        plan_destroy: false,
    };
    (schemas, cases)
}

fn label(call: &Call) -> &str {
    call.config["label"].as_str().unwrap()
}

/// Does what a reconciler would, short of replacing. Returns tofu's word for it.
async fn act(bridge: &Bridge, case: &Case) -> &'static str {
    let mut request = Request {
        kind: bridge.kind_of(&case.type_name).unwrap().into(),
        config: Value::Null,
        ..thing(spelling::inputs(&case.fields, &case.config))
    };
    if case.prior.is_null() {
        done(bridge.create(request).await);
        return "create";
    }
    let stored = json!({"type": case.type_name, "schemaVersion": 0, "attributes": case.prior});
    request.state = Some(state_of(&stored));
    request.external_name = Some(case.label.clone());
    let seen = bridge.observe(request.clone()).await;
    let seen = seen.unwrap_or_else(|error| panic!("{}", describe(case, error.message())));
    let changes = seen.diff.unwrap();
    if changes.is_empty() {
        "noop"
    } else if changes.iter().any(|change| change.replace) {
        "replace"
    } else {
        done(bridge.update(request).await);
        "update"
    }
}

fn difference(case: &Case, ours: &Call, theirs: &Call) -> Option<String> {
    let of = object_type(&case.fields);
    let parts = [
        ("config", &ours.config, &theirs.config),
        ("prior_state", &ours.prior, &theirs.prior),
        ("proposed_new_state", &ours.wanted, &theirs.wanted),
    ];
    parts.into_iter().find_map(|(part, ours, theirs)| {
        let (ours, theirs) = (ordered(ours, &of), ordered(theirs, &of));
        (ours != theirs).then(|| format!("{part}\nbridge:  {ours}\ntofu:    {theirs}"))
    })
}

fn describe(case: &Case, fault: &str) -> String {
    let Case {
        label,
        fields,
        config,
        prior,
        ..
    } = case;
    let replace = json!(case.replace);
    format!("{label}: {fault}\nconfig:  {config}\nprior:   {prior}\nreplace: {replace}\n{fields:?}")
}
